//! Copies between Java arrays and vectors.

use firesteel_core::zeroed;
use jni::Env;
use jni::objects::{JDoubleArray, JIntArray, JLongArray, JObjectArray, JString};

use crate::guard::Outcome;

pub fn read_doubles(env: &Env<'_>, array: &JDoubleArray<'_>) -> Outcome<Vec<f64>> {
    let mut items = zeroed(array.len(env)?)?;
    array.get_region(env, 0, &mut items)?;
    Ok(items)
}

pub fn read_ids(env: &Env<'_>, array: &JIntArray<'_>) -> Outcome<Vec<u32>> {
    let mut items = zeroed(array.len(env)?)?;
    array.get_region(env, 0, &mut items)?;
    Ok(items.into_iter().map(i32::cast_unsigned).collect())
}

pub fn doubles<'local>(env: &mut Env<'local>, items: &[f64]) -> Outcome<JDoubleArray<'local>> {
    let array = JDoubleArray::new(env, items.len())?;
    array.set_region(env, 0, items)?;
    Ok(array)
}

pub fn read_longs<const N: usize>(env: &Env<'_>, array: &JLongArray<'_>) -> Outcome<[i64; N]> {
    let mut items = [0; N];
    array.get_region(env, 0, &mut items)?;
    Ok(items)
}

pub fn read_all_longs(env: &Env<'_>, array: &JLongArray<'_>) -> Outcome<Vec<u64>> {
    let mut items = zeroed(array.len(env)?)?;
    array.get_region(env, 0, &mut items)?;
    Ok(items.into_iter().map(i64::cast_unsigned).collect())
}

pub fn longs<'local>(env: &mut Env<'local>, items: &[usize]) -> Outcome<JLongArray<'local>> {
    let array = JLongArray::new(env, items.len())?;
    array.set_region(env, 0, &items.iter().map(|&item| item as i64).collect::<Vec<_>>())?;
    Ok(array)
}

pub type Strings<'local> = JObjectArray<'local, JString<'local>>;

pub fn read_strings(env: &mut Env<'_>, array: &Strings<'_>) -> Outcome<Vec<String>> {
    let read = |env: &mut Env<'_>, index| array.get_element(env, index)?.try_to_string(env);
    (0..array.len(env)?).map(|index| Ok(env.with_local_frame(1, |env| read(env, index))?)).collect()
}

pub fn strings<'local>(env: &mut Env<'local>, items: &[String]) -> Outcome<Strings<'local>> {
    let array = JObjectArray::<JString<'_>>::new(env, items.len(), JString::default())?;
    for (index, item) in items.iter().enumerate() {
        env.with_local_frame(1, |env| {
            JString::new(env, item).and_then(|text| array.set_element(env, index, text))
        })?;
    }
    Ok(array)
}
