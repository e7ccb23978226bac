//! Markdown, and JSON schemas in words.

use serde_json::Value;

use crate::transport::documents::name_of;

pub struct Page(pub String);

impl Page {
    /// `source` is what to edit in its place.
    pub fn new(title: &str, source: &str) -> Self {
        Self(format!("<!-- `make docs` writes this page from {source}. -->\n\n# {title}\n"))
    }

    pub fn add(&mut self, block: &str) {
        if !block.is_empty() {
            self.0 += &format!("\n{}\n", block.trim());
        }
    }

    pub fn table<const N: usize>(&mut self, header: [&str; N], rows: Vec<[String; N]>) {
        if rows.is_empty() {
            return;
        }
        self.0 += &format!("\n| {} |\n|{}\n", header.join(" | "), "---|".repeat(N));
        for row in rows {
            let cells = row.map(|cell| cell.trim().replace('|', "\\|").replace('\n', " "));
            self.0 += &format!("| {} |\n", cells.join(" | "));
        }
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().replace('\n', " ")
}

pub fn code(value: &Value) -> String {
    value.as_str().map_or(format!("`{value}`"), |text| format!("`{text}`"))
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

pub fn one_of(choices: impl IntoIterator<Item = String>) -> String {
    match Vec::from_iter(choices).as_slice() {
        [others @ .., last] if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        at_most_one => at_most_one.concat(),
    }
}

pub fn is_required(object: &Value, field: &str) -> bool {
    items(&object["required"]).iter().any(|name| name == field)
}

/// Those that are needed come first, as they are declared. A schema does not keep the others' order, so they go by name.
pub fn fields(object: &Value) -> Vec<(&String, &Value)> {
    let lists = [object].into_iter().chain(items(&object["anyOf"]));
    let needed = Vec::from_iter(lists.flat_map(|list| items(&list["required"])));
    let mut fields = Vec::from_iter(entries(&object["properties"]));
    fields.sort_by_key(|(name, _)| {
        let place = needed.iter().position(|other| other == name).unwrap_or(usize::MAX);
        // The end of a range follows its start.
        (place, name.replace("until", "since~").replace("end", "start~"))
    });
    fields
}

/// Gives the types of a schema that another refers to by name.
type Named<'a> = &'a dyn Fn(&str) -> Vec<String>;

pub fn type_of(schema: &Value, named: Named) -> String {
    one_of(types(schema, named))
}

/// Each type that the schema's value may have.
pub fn types(schema: &Value, named: Named) -> Vec<String> {
    if let Some(title) = schema["title"].as_str() {
        return vec![title.into()];
    }
    if let Some(only) = schema.get("const") {
        return vec![code(only)];
    }
    if let Some(words) = schema.get("enum") {
        return items(words).iter().map(code).collect();
    }
    if let Some(schemas) = schema.get("anyOf").or(schema.get("oneOf")) {
        return items(schemas).iter().flat_map(|schema| types(schema, named)).collect();
    }
    match &schema["type"] {
        Value::Null => named(name_of(schema)),
        Value::Array(kinds) => kinds.iter().map(|kind| shape(&text(kind), schema, named)).collect(),
        kind => vec![shape(&text(kind), schema, named)],
    }
}

fn shape(kind: &str, schema: &Value, named: Named) -> String {
    let limits = |least: &str, most: &str| schema.get(least).zip(schema.get(most));
    match kind {
        "array" => match (limits("minItems", "maxItems"), schema.get("items")) {
            (_, None) => "tuple".into(),
            (Some((least, most)), Some(item)) if least == most => {
                format!("list of {most} × {}", type_of(item, named))
            }
            (Some((least, most)), Some(item)) => {
                format!("list of {least} to {most} × {}", type_of(item, named))
            }
            (None, Some(item)) => format!("list of {}", type_of(item, named)),
        },
        "object" if schema["additionalProperties"].is_object() => {
            format!("{}, by name", type_of(&schema["additionalProperties"], named))
        }
        "string" if schema["maxLength"].is_number() => {
            format!("string (up to {} characters)", schema["maxLength"])
        }
        "integer" | "number" => match limits("minimum", "maximum") {
            Some((least, most)) => format!("{kind} ({least} to {most})"),
            None => kind.into(),
        },
        _ => kind.into(),
    }
}
