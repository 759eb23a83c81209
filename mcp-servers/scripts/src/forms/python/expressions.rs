//! The values of expressions.

use super::reader::Reader;
use super::value::{Arguments, GAP, MAX_ITEMS, Value};
use crate::argv::as_text;
use ruff_python_ast::{
    self as ast, Expr, FStringPart, InterpolatedStringElement, Number, Operator, Stmt, UnaryOp,
};
use ruff_text_size::Ranged;
use serde_json::Value as Json;
use std::rc::Rc;

/// A class's attribute may name itself.
const MAX_DEPTH: usize = 200;

impl<'a> Reader<'a> {
    pub fn evaluate(&mut self, expression: &Expr) -> Value<'a> {
        if self.depth > MAX_DEPTH || !self.spend(1) {
            return Value::Unknown;
        }
        self.depth += 1;
        let value = self.value_of(expression);
        self.depth -= 1;
        self.spend(value.weight());
        value
    }

    fn value_of(&mut self, expression: &Expr) -> Value<'a> {
        match expression {
            Expr::StringLiteral(text) => Value::of_text(text.value.to_str()),
            Expr::FString(text) => self.interpolate(text),
            Expr::NumberLiteral(number) => match &number.value {
                Number::Int(whole) => {
                    whole.as_i64().map_or(Value::Unknown, |whole| Value::Plain(whole.into()))
                }
                Number::Float(real) if real.is_finite() => Value::Plain((*real).into()),
                _ => Value::Unknown,
            },
            Expr::BooleanLiteral(flag) => Value::Plain(flag.value.into()),
            Expr::NoneLiteral(_) => Value::Plain(Json::Null),
            Expr::EllipsisLiteral(_) => Value::Named("Ellipsis".into()),
            Expr::Name(name) => self.look_up(&name.id),
            Expr::List(ast::ExprList { elts, .. })
            | Expr::Tuple(ast::ExprTuple { elts, .. })
            | Expr::Set(ast::ExprSet { elts, .. }) => list(self.evaluate_all(elts)),
            Expr::Dict(dict) => {
                let pair = |item: &ast::DictItem| {
                    let key = item.key.as_ref().map(|key| self.evaluate(key));
                    (key.unwrap_or_default(), self.evaluate(&item.value))
                };
                Value::Dict(dict.iter().map(pair).collect())
            }
            Expr::UnaryOp(sign) => match (sign.op, self.evaluate(&sign.operand)) {
                (UnaryOp::USub, number) => {
                    arithmetic(&Value::Plain((-1).into()), Operator::Mult, &number)
                }
                _ => Value::Unknown,
            },
            Expr::BinOp(sum) => self.combine(&sum.left, sum.op, &sum.right),
            Expr::BoolOp(choice) => either(self.evaluate_all(&choice.values)),
            Expr::If(choice) => {
                either(vec![self.evaluate(&choice.body), self.evaluate(&choice.orelse)])
            }
            Expr::Await(waited) => self.evaluate(&waited.value),
            Expr::Attribute(attribute) => {
                let owner = self.evaluate(&attribute.value);
                if ["append", "extend", "add", "update", "insert", "remove", "pop"]
                    .contains(&attribute.attr.as_str())
                {
                    self.forget(&attribute.value);
                }
                self.attribute(owner, &attribute.attr)
            }
            Expr::Subscript(part) => match (self.evaluate(&part.value), self.evaluate(&part.slice))
            {
                (Value::Named(name), Value::List(members)) if part.slice.is_tuple_expr() => {
                    Value::Generic(name, members)
                }
                (Value::Named(name), member) => Value::Generic(name, [member].into()),
                (Value::List(items), Value::Plain(index)) => index
                    .as_u64()
                    .and_then(|index| items.get(index as usize).cloned())
                    .unwrap_or_default(),
                (Value::Dict(pairs), Value::Plain(wanted)) => {
                    let found = pairs.iter().find(|(key, _)| key.is(wanted.clone()));
                    found.map(|(_, value)| value.clone()).unwrap_or_default()
                }
                _ => Value::Unknown,
            },
            Expr::Call(call) => {
                let (callee, arguments) = (self.evaluate(&call.func), self.arguments(call));
                self.call(callee, arguments)
            }
            Expr::Named(binding) => {
                let value = self.evaluate(&binding.value);
                self.assign(&binding.target, value.clone());
                value
            }
            Expr::ListComp(each)
                if let [source] = &each.generators[..]
                    && source.ifs.is_empty() =>
            {
                let mut items = Vec::new();
                self.repeat(&source.target, &source.iter, |reader| {
                    items.push(reader.evaluate(&each.elt))
                });
                // One item may stand for many that are not known.
                if items.len() > 1 { list(items) } else { Value::Unknown }
            }
            // These are followed only for the calls in them.
            Expr::Compare(ast::ExprCompare { left: inner, .. })
            | Expr::Starred(ast::ExprStarred { value: inner, .. }) => {
                self.evaluate(inner);
                Value::Unknown
            }
            Expr::DictComp(ast::ExprDictComp { generators, .. })
            | Expr::ListComp(ast::ExprListComp { generators, .. }) => {
                generators.iter().for_each(|each| _ = self.evaluate(&each.iter));
                Value::Unknown
            }
            _ => Value::Unknown,
        }
    }

    /// With `*items` spread.
    fn evaluate_all(&mut self, expressions: &[Expr]) -> Vec<Value<'a>> {
        let values = |expression: &Expr| match expression {
            Expr::Starred(star) => {
                self.evaluate(&star.value).items().unwrap_or(vec![Value::Unknown])
            }
            single => vec![self.evaluate(single)],
        };
        expressions.iter().flat_map(values).take(MAX_ITEMS + 1).collect()
    }

    fn arguments(&mut self, call: &ast::ExprCall) -> Arguments<'a> {
        let (positional, mut named) = (self.evaluate_all(&call.arguments.args), Vec::new());
        for keyword in &call.arguments.keywords {
            match (&keyword.arg, self.evaluate(&keyword.value)) {
                (Some(name), value) => named.push((name.to_string(), value)),
                (None, Value::Dict(pairs)) => {
                    named.extend(
                        pairs
                            .iter()
                            .filter_map(|(key, value)| Some((key.text()?.into(), value.clone()))),
                    );
                }
                (None, _) => {}
            }
        }
        named.truncate(MAX_ITEMS);
        Arguments { positional, named, offset: call.start().into() }
    }

    fn interpolate(&mut self, literal: &ast::ExprFString) -> Value<'a> {
        let mut text = String::new();
        for part in &literal.value {
            match part {
                FStringPart::Literal(plain) => text += &plain.value,
                FStringPart::FString(formatted) => {
                    for element in &formatted.elements {
                        match element {
                            InterpolatedStringElement::Literal(plain) => text += &plain.value,
                            InterpolatedStringElement::Interpolation(hole) => {
                                text += &shown(&self.evaluate(&hole.expression))
                            }
                        }
                    }
                }
            }
        }
        Value::of_text(text)
    }

    pub fn combine(&mut self, left: &Expr, operator: Operator, right: &Expr) -> Value<'a> {
        match (self.evaluate(left), operator, self.evaluate(right)) {
            (left, Operator::BitOr, right) => Value::Generic("Union".into(), [left, right].into()),
            (Value::List(left), Operator::Add, Value::List(right)) => {
                list([&left[..], &right].concat())
            }
            (left, Operator::Add, right) if left.text().or(right.text()).is_some() => {
                Value::of_text(shown(&left) + &shown(&right))
            }
            (Value::Plain(Json::String(template)), Operator::Mod, right) => {
                let values = if let Value::List(values) = right { values } else { [right].into() };
                filled(&template.replace("%d", "%s").replace("%r", "%s"), "%s", &values)
            }
            (left, operator, right) => arithmetic(&left, operator, &right),
        }
    }

    fn attribute(&mut self, owner: Value<'a>, name: &str) -> Value<'a> {
        match &owner {
            Value::Named(module) if module.len() < MAX_ITEMS => {
                return Value::Named(format!("{module}.{name}").into());
            }
            Value::Function(function) if name == "__doc__" => {
                return super::docstring::of(&function.definition.body)
                    .map_or(Value::Unknown, Value::of_text);
            }
            // A member of an enum stands for its value.
            Value::Plain(_) if name == "value" => return owner,
            Value::Instance(_) | Value::Command(_)
                if let Some(value) = self.attributes.get(name) =>
            {
                return value.clone();
            }
            Value::Class(class) | Value::Instance(class) => {
                let mut assignments = class.body.iter().filter_map(Stmt::as_assign_stmt);
                let is_it =
                    |target: &Expr| target.as_name_expr().is_some_and(|target| target.id == name);
                if let Some(member) =
                    assignments.find(|assignment| assignment.targets.iter().any(is_it))
                {
                    return self.evaluate(&member.value);
                }
            }
            _ => {}
        }
        Value::Method(Rc::new(owner), name.into(), None)
    }
}

pub fn list(items: Vec<Value>) -> Value {
    if items.len() > MAX_ITEMS { Value::Unknown } else { Value::List(items.into()) }
}

/// Of values of which one is taken when the script runs, only a parser matters.
fn either(values: Vec<Value>) -> Value {
    values.into_iter().find(|value| matches!(value, Value::Command(_))).unwrap_or_default()
}

pub fn shown(value: &Value) -> String {
    if let Value::Plain(plain) = value { as_text(plain) } else { GAP.into() }
}

/// Puts one value in place of each `hole`.
pub fn filled<'a>(template: &str, hole: &str, values: &[Value]) -> Value<'a> {
    let mut parts = template.split(hole);
    let mut text = String::from(parts.next().unwrap_or_default());
    for (index, part) in parts.enumerate() {
        text.extend([&shown(values.get(index).unwrap_or(&Value::Unknown)), part]);
    }
    Value::of_text(text)
}

fn arithmetic<'a>(left: &Value, operator: Operator, right: &Value) -> Value<'a> {
    let (Value::Plain(left), Value::Plain(right)) = (left, right) else { return Value::Unknown };
    let result = match (left.as_i64().zip(right.as_i64()), operator) {
        (Some((left, right)), Operator::Add) => left.checked_add(right).map(Json::from),
        (Some((left, right)), Operator::Mult) => left.checked_mul(right).map(Json::from),
        (None, Operator::Mult) => {
            left.as_f64().zip(right.as_f64()).map(|(left, right)| (left * right).into())
        }
        _ => None,
    };
    result.map_or(Value::Unknown, Value::Plain)
}
