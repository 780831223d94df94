"""An ordinary program. Its arguments are Spark settings and these options, all as NAME=VALUE:

fits=N, save=FOLDER, load=FOLDER, exit=STATUS, and enable=JAR, which calls `firesteel.enable` and then sets
spark.jars. Only that one makes it import firesteel. With restart=, a stock session comes and goes first.
"""

import json
import sys

from pyspark.ml.classification import LogisticRegression, LogisticRegressionModel
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession

options = dict(argument.split("=", 1) for argument in sys.argv[1:])
conf = {key: value for key, value in options.items() if key.startswith("spark.")}
builder = SparkSession.builder.config(map={"spark.ui.enabled": "false", "spark.log.level": "WARN"} | conf)
if "enable" in options:
    import firesteel

    if "restart" in options:
        builder.getOrCreate().stop()
    builder = firesteel.enable(builder).config("spark.jars", options["enable"])
spark = builder.getOrCreate()

rows = spark.range(0, 200, 1, 4).selectExpr("sin(id) a", "id % 7 b", "int(sin(id) + cos(3 * id) > 0) label")
frame = VectorAssembler(inputCols=["a", "b"], outputCol="features").transform(rows)
result = {}
for _ in range(int(options.get("fits", 1))):
    model = LogisticRegression(maxIter=5).fit(frame)
    result["model"] = [*model.coefficients, model.intercept]
if "save" in options:
    model.save(options["save"])
if "load" in options:
    loaded = LogisticRegressionModel.load(options["load"])
    result["loaded"] = [*loaded.coefficients, loaded.intercept]
print("RESULT", json.dumps(result), flush=True)
spark.stop()
sys.exit(int(options.get("exit", 0)))
