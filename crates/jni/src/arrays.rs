//! Copies between Java arrays and vectors.

use firesteel_core::zeroed;
use jni::Env;
use jni::objects::{JDoubleArray, JIntArray, JLongArray};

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

pub fn longs<'local>(env: &mut Env<'local>, items: &[usize]) -> Outcome<JLongArray<'local>> {
    let array = JLongArray::new(env, items.len())?;
    array.set_region(env, 0, &items.iter().map(|&item| item as i64).collect::<Vec<_>>())?;
    Ok(array)
}
