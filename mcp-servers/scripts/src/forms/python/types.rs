//! Type annotations as JSON Schema. A type that is not known accepts anything.

use super::click::fixed_list;
use super::docstring::{self, Docstring};
use super::reader::Reader;
use super::value::Value;
use crate::script::{Parameter, array_of, object_of, one_of_values, type_of, typed, union};
use ruff_python_ast::{Expr, Stmt, StmtClassDef};
use serde_json::{Value as Json, json};

/// Past this, and in a class that holds itself, the schema says less.
const MAX_DEPTH: usize = 12;
/// What one part of a schema costs in fuel, which bounds the schema's size.
const COST: usize = 10;

impl<'a> Reader<'a> {
    pub fn annotation(&mut self, expression: &Expr) -> Value<'a> {
        let value = self.evaluate(expression);
        self.unquoted(value)
    }

    fn unquoted(&mut self, value: Value<'a>) -> Value<'a> {
        let Some(text) = value.text().filter(|text| text.len() < 1000) else { return value };
        ruff_python_parser::parse_expression(text)
            .map_or(Value::Unknown, |parsed| self.evaluate(parsed.expr()))
    }

    /// `without_null` is for where leaving the argument out says the same as `None`.
    pub fn parameter_schema(
        &mut self,
        annotation: Option<&Value<'a>>,
        default: Option<&Json>,
        without_null: bool,
    ) -> Json {
        match (annotation, default) {
            (Some(annotation), _) => self.schema(annotation, without_null, &mut Vec::new()),
            (None, Some(default)) if default.is_number() => {
                typed(if without_null { type_of(default) } else { "number" })
            }
            (None, Some(default)) if !default.is_null() => typed(type_of(default)),
            (None, _) => json!({}),
        }
    }

    /// `within` has a place for each enclosing type, which names it if it is a class.
    fn schema(&mut self, kind: &Value<'a>, without_null: bool, within: &mut Vec<&'a str>) -> Json {
        if within.len() >= MAX_DEPTH || !self.spend(COST) {
            return json!({});
        }
        let kind = self.unquoted(kind.clone());
        let class = if let Value::Class(class) = kind { Some(class) } else { None };
        if class.is_some_and(|class| within.contains(&class.name.as_str())) {
            return typed("object");
        }
        within.push(class.map_or("", |class| class.name.as_str()));
        let schema = match class {
            Some(class) => self.class_schema(class, within),
            None if kind.is(()) => typed("null"),
            None => self.outside_schema(&kind, without_null, within),
        };
        within.pop();
        schema
    }

    fn outside_schema(
        &mut self,
        kind: &Value<'a>,
        without_null: bool,
        within: &mut Vec<&'a str>,
    ) -> Json {
        let members = if let Value::Generic(_, members) = kind { &members[..] } else { &[] };
        let mut member = |index: usize| {
            members.get(index).map_or(json!({}), |member| self.schema(member, false, within))
        };
        match kind.short_name() {
            "str" | "bytes" | "Path" | "PurePath" | "PathLike" | "UUID" | "Decimal" => {
                typed("string")
            }
            "int" => typed("integer"),
            "float" => typed("number"),
            "bool" => typed("boolean"),
            "date" => json!({"type": "string", "format": "date"}),
            "datetime" => json!({"type": "string", "format": "date-time"}),
            "list" | "List" | "Sequence" | "Iterable" | "Collection" | "set" | "Set"
            | "frozenset" | "FrozenSet" => array_of(member(0)),
            "tuple" | "Tuple"
                if members.last().is_none_or(|last| last.short_name() == "Ellipsis") =>
            {
                array_of(member(0))
            }
            "tuple" | "Tuple" => {
                let mut kinds: Vec<_> = (0..members.len()).map(member).collect();
                let mut list = fixed_list(union(kinds.clone()), members.len());
                kinds.dedup();
                match kinds.len() {
                    1 => list["items"] = kinds.remove(0),
                    _ => {
                        list["prefixItems"] = members
                            .iter()
                            .map(|member| self.schema(member, false, within))
                            .collect()
                    }
                }
                list
            }
            "dict" | "Dict" | "Mapping" | "MutableMapping" => match member(1) {
                any if any == json!({}) => typed("object"),
                values => json!({"type": "object", "additionalProperties": values}),
            },
            "Literal" => {
                let choices: Option<Vec<_>> = members.iter().map(Value::json).collect();
                choices.filter(|choices| !choices.is_empty()).map_or(json!({}), one_of_values)
            }
            "Optional" | "Union" if !members.is_empty() => {
                let mut choices = Vec::new();
                self.flatten_union(kind, &mut choices);
                choices.retain(|choice| !(without_null && choice.is(())));
                let schemas: Vec<_> =
                    choices.iter().map(|choice| self.schema(choice, false, within)).collect();
                if schemas.is_empty() { json!({}) } else { union(schemas) }
            }
            "Annotated" | "Required" | "NotRequired" if !members.is_empty() => {
                let schema = self.schema(&members[0], without_null, within);
                members[1..].iter().fold(schema, annotated)
            }
            _ => json!({}),
        }
    }

    fn flatten_union(&mut self, kind: &Value<'a>, choices: &mut Vec<Value<'a>>) {
        match (kind, kind.short_name()) {
            (Value::Generic(_, members), name @ ("Optional" | "Union")) if self.spend(1) => {
                members.iter().for_each(|member| self.flatten_union(member, choices));
                choices.extend((name == "Optional").then_some(Value::Plain(Json::Null)));
            }
            _ => choices.push(kind.clone()),
        }
    }

    /// An enum, or the fields of a dataclass, a `TypedDict`, a `NamedTuple` or a pydantic model.
    fn class_schema(&mut self, class: &'a StmtClassDef, within: &mut Vec<&'a str>) -> Json {
        let ancestry = self.ancestry(class);
        if ancestry.iter().any(|base| base.short_name().ends_with("Enum")) {
            return self
                .enum_schema(class, ancestry.iter().any(|base| base.short_name() == "StrEnum"));
        }
        let mut fields = Vec::<Parameter>::new();
        for class in ancestry.iter().rev() {
            let Value::Class(class) = class else { continue };
            let docstring = Docstring::parse(docstring::of(&class.body).unwrap_or_default());
            let is_partial = class.keywords().iter().any(|keyword| {
                keyword.value.as_boolean_literal_expr().is_some_and(|total| !total.value)
                    && keyword.arg.as_deref() == Some("total")
            });
            for field in class.body.iter().filter_map(Stmt::as_ann_assign_stmt) {
                let Some(name) = field.target.as_name_expr().map(|name| name.id.as_str()) else {
                    continue;
                };
                let (kind, value) = (
                    self.annotation(&field.annotation),
                    field.value.as_ref().map(|value| self.evaluate(value)),
                );
                if kind.short_name() != "ClassVar" && !name.starts_with('_') {
                    let alias = if let Some(Value::Made(_, call)) = &value {
                        call.text("alias").map(String::from)
                    } else {
                        None
                    };
                    let mut parameter = self.typed_parameter(
                        alias.as_deref().unwrap_or(name),
                        Some(&kind),
                        value,
                        within,
                    );
                    parameter.is_required &= kind.short_name() == "Required"
                        || !(is_partial || kind.short_name() == "NotRequired");
                    fields.retain(|other| other.name != name);
                    fields.push(parameter.described(docstring.parameter(name)));
                }
            }
        }
        if fields.is_empty() { json!({}) } else { object_of(fields).into() }
    }

    fn enum_schema(&mut self, class: &'a StmtClassDef, is_of_names: bool) -> Json {
        let members = class.body.iter().filter_map(Stmt::as_assign_stmt).zip(1..).filter_map(
            |(member, number)| {
                let name = member.targets.first()?.as_name_expr()?.id.as_str();
                (!name.starts_with('_')).then(|| match self.evaluate(&member.value) {
                    auto if auto.short_name() == "auto" && is_of_names => {
                        Some(name.to_lowercase().into())
                    }
                    auto if auto.short_name() == "auto" => Some(Json::from(number)),
                    value => value.json(),
                })
            },
        );
        members
            .collect::<Option<Vec<_>>>()
            .filter(|values| !values.is_empty())
            .map_or(json!({}), one_of_values)
    }

    /// `value` is the default, or a call of `field` or pydantic's `Field`.
    pub fn typed_parameter(
        &mut self,
        name: &str,
        kind: Option<&Value<'a>>,
        value: Option<Value<'a>>,
        within: &mut Vec<&'a str>,
    ) -> Parameter {
        let default = match &value {
            Some(field @ Value::Made(_, call))
                if field.short_name().eq_ignore_ascii_case("field") =>
            {
                let default = call.positional.first().or(call
                    .named
                    .iter()
                    .find(|(key, _)| key == "default")
                    .map(|(_, value)| value));
                default
                    .filter(|value| value.short_name() != "Ellipsis")
                    .cloned()
                    .or(call.get("default_factory").map(|_| Value::Unknown))
            }
            value => value.clone(),
        };
        let (is_required, default) =
            (default.is_none(), default.and_then(|default| default.json()));
        let schema = match kind {
            Some(kind) => {
                self.schema(kind, default == Some(Json::Null) && within.is_empty(), within)
            }
            None => self.parameter_schema(None, default.as_ref(), false),
        };
        let schema =
            value.iter().filter(|value| matches!(value, Value::Made(..))).fold(schema, annotated);
        Parameter::new(name, schema, is_required).with_default(default)
    }
}

/// Adds what `Annotated[…, "text"]` or a `Field(…)` says.
fn annotated(mut schema: Json, note: &Value) -> Json {
    let bounds = [
        ("ge", "minimum"),
        ("le", "maximum"),
        ("gt", "exclusiveMinimum"),
        ("lt", "exclusiveMaximum"),
    ];
    match note {
        Value::Plain(text @ Json::String(_)) => schema["description"] = text.clone(),
        Value::Made(_, call) if note.short_name() == "Field" => {
            let numbers = bounds.iter().filter_map(|(name, keyword)| {
                Some((*keyword, call.json(name).filter(Json::is_number)?))
            });
            for (keyword, value) in
                numbers.chain(call.text("description").map(|text| ("description", text.into())))
            {
                schema[keyword] = value;
            }
        }
        _ => {}
    }
    schema
}
