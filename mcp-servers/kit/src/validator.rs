//! Checks arguments against a JSON Schema, and words the faults for a model.

use serde_json::Value;

const MAX_FAULTS: usize = 8;

pub struct Validator(jsonschema::Validator);

impl Validator {
    /// No `$ref` is fetched, from a file or a URL.
    pub fn new(schema: &Value) -> Result<Self, String> {
        let built = jsonschema::options().should_validate_formats(false).build(schema);
        built.map(Self).map_err(|error| worded(&error))
    }

    /// A line for each. None if the arguments are valid.
    pub fn faults(&self, arguments: &Value) -> Option<String> {
        let lines = || {
            self.0
                .iter_errors(arguments)
                .take(MAX_FAULTS)
                .map(|fault| format!("\n- {}", worded(&fault)))
        };
        (!self.0.is_valid(arguments)).then(|| lines().collect())
    }
}

fn worded(fault: &jsonschema::ValidationError) -> String {
    match fault.instance_path().to_string().trim_start_matches('/') {
        "" => format!("{:.300}", fault.to_string()),
        place => format!("`{place}`: {:.300}", fault.to_string()),
    }
}
