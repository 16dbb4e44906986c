//! The schemas of arguments and results, in the forms that every host accepts.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Map, Value};

/// It has no references, unions, null types or numeric formats.
pub fn of_arguments<T: JsonSchema>() -> Map<String, Value> {
    generate::<T>(SchemaSettings::draft2020_12().with_transform(RecursiveTransform(simplify)))
}

/// It names only the top-level fields and their types, which keeps the list of tools small. Some hosts check errors
/// against it too, so it requires no field, and gives no type to the two that an error also has.
pub fn of_result<T: JsonSchema>() -> Map<String, Value> {
    let mut schema =
        generate::<T>(SchemaSettings::draft2020_12().for_serialize().with_transform(RecursiveTransform(simplify)));
    schema.retain(|key, _| key == "type" || key == "properties");
    for (name, field) in schema["properties"].as_object_mut().into_iter().flatten() {
        if let Value::Object(field) = field {
            field.retain(|key, _| key == "type" && name != "status" && name != "message");
        }
    }
    schema
}

fn generate<T: JsonSchema>(settings: SchemaSettings) -> Map<String, Value> {
    let settings = settings.with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let Value::Object(mut schema) = settings.into_generator().into_root_schema_for::<T>().to_value() else {
        return Map::new();
    };
    schema.retain(|key, _| key != "title" && key != "description");
    schema.entry("properties").or_insert_with(|| Map::new().into());
    schema
}

fn simplify(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    if let Some(Value::Array(types)) = schema.get("type") {
        let plain = types.iter().find(|name| *name != "null").cloned().unwrap_or_default();
        schema.insert("type".into(), plain);
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    schema.retain(|key, value| match key.as_str() {
        "format" => value == "date-time",
        "default" => false,
        "description" => value != "",
        "additionalProperties" => value != true,
        _ => true,
    });
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}
