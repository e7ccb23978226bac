//! The OpenAPI and AsyncAPI documents, made from the table of operations and from the payloads' types.

mod asyncapi;
mod openapi;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

pub use asyncapi::asyncapi;
pub use openapi::openapi;

use crate::api::{Body, Problem, Role};
use crate::daemon::Route;

const OPEN_TO_MORE: &str =
    "Later versions may add fields, error codes and reasons, so ignore those that you do not know.";

/// What both documents say of an operation. Its schemas are references.
struct Outline {
    id: String,
    /// With `{name}` for its `+`.
    topic: String,
    summary: String,
    description: String,
    role: Role,
    is_logged: bool,
    request: Schema,
    reply: Schema,
    refusal: Schema,
    takes_nothing: bool,
    takes_text: bool,
}

/// Collects the schemas that a document refers to.
struct Schemas {
    /// Of types as they are read.
    requests: SchemaGenerator,
    /// Of types as they are written.
    replies: SchemaGenerator,
}

impl Schemas {
    fn new() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into())
            .with_transform(RecursiveTransform(simplify));
        Self {
            requests: settings.clone().for_deserialize().into_generator(),
            replies: settings.for_serialize().into_generator(),
        }
    }

    fn of<T: JsonSchema>(&mut self) -> Schema {
        self.replies.subschema_for::<T>()
    }

    fn describe(&mut self, route: &dyn Route) -> Outline {
        let request = route.request_schema(&mut self.requests);
        let (reply, refusal) = route.reply_schemas(&mut self.replies);
        let definition = &mut self.requests.definitions_mut()[name_of(request.as_value())];
        // A request that an empty payload removes is an `Option`, but null is not taken for it.
        definition["type"] = "object".into();
        definition["properties"]["id"] = json!({
            "type": ["string", "integer"],
            "description": "Comes back in the reply, and names its MQTT topic. One that is no Name or integer is replaced.",
        });
        let description = definition["description"].as_str().unwrap_or_default().replace('\n', " ");
        let needs_some_field = definition.get("anyOf").is_some();
        Outline {
            id: operation_id(route.topic()),
            topic: route.topic().replace('+', "{name}"),
            summary: description.split(". ").next().unwrap_or_default().trim_end_matches('.').into(),
            description,
            role: route.role(),
            is_logged: route.is_logged(),
            request,
            reply,
            refusal,
            takes_nothing: route.can_read(Body::Empty) && !needs_some_field,
            takes_text: route.can_read(Body::Text("a car".into(), Problem::invalid("no text"))),
        }
    }

    fn finish(mut self) -> Map<String, Value> {
        let mut schemas = self.requests.take_definitions(true);
        for (name, schema) in self.replies.take_definitions(true) {
            let is_clash = schemas.get(&name).is_some_and(|other| *other != schema);
            assert!(!is_clash, "a request and a reply have different schemas named {name}: rename one");
            schemas.insert(name, schema);
        }
        schemas
    }
}

/// The name of the schema that `reference` points at. It is empty for any other value.
pub fn name_of(reference: &Value) -> &str {
    reference["$ref"].as_str().and_then(|pointer| pointer.rsplit('/').next()).unwrap_or_default()
}

fn capitalised(word: &str) -> String {
    word[..1].to_uppercase() + &word[1..]
}

/// `watch/+/set` is `setWatch`.
fn operation_id(topic: &str) -> String {
    let mut words = topic.rsplit('/').filter(|word| *word != "+");
    let verb = words.next().unwrap_or_default();
    verb.to_owned() + &words.map(capitalised).collect::<String>()
}

/// Puts what is derived from Rust's types into the plainer forms that API tools know.
pub fn simplify(schema: &mut Schema) {
    // Such as `uint64`.
    if schema.get("format").is_some_and(|format| format != "date-time" && format != "uri") {
        schema.remove("format");
    }
    // A map whose keys are names.
    if let Some(Value::Object(patterns)) = schema.remove("patternProperties") {
        schema.insert("additionalProperties".into(), patterns.into_values().next().unwrap_or_default());
    }
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let Some(Value::Object(fields)) = schema.get_mut("properties") else { return };
    for (name, field) in fields {
        if !required.contains(&json!(name)) {
            leave_out_null(field);
            note_default(field);
        }
    }
}

/// A field that may be absent is left out, and is not null.
fn leave_out_null(field: &mut Value) {
    let Some(field) = field.as_object_mut() else { return };
    field.retain(|_, value| !value.is_null());
    for keyword in ["type", "enum", "anyOf"] {
        let Some(Value::Array(choices)) = field.get_mut(keyword) else { continue };
        choices.retain(|choice| !choice.is_null() && choice != "null" && choice["type"] != "null");
        match (keyword, choices.clone().as_slice()) {
            ("type", [only]) => field["type"] = only.clone(),
            ("anyOf", [Value::Object(only)]) => {
                field.remove("anyOf");
                *field = only.clone().into_iter().chain(field.clone()).collect();
            }
            _ => {}
        }
    }
}

/// Takes the `default` from a description that ends in "The default is 20." or "The default is `auto`."
fn note_default(field: &mut Value) {
    let description = field["description"].as_str().unwrap_or_default().replace('\n', " ");
    let Some((_, stated)) = description.split_once("The default is ") else { return };
    if let Ok(default) = serde_json::from_str(&stated.trim_end_matches('.').replace('`', "\"")) {
        field["default"] = default;
    }
}
