//! A report as JUnit XML, with a test for each run.

use super::{Report, Run, Verdict};

/// XML 1.0 cannot hold control characters at all.
fn escaped(text: &str) -> String {
    let is_allowed = |letter: &char| {
        "\t\n".contains(*letter) || !(letter.is_control() || "\u{fffe}\u{ffff}".contains(*letter))
    };
    String::from_iter(text.chars().filter(is_allowed))
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

fn test(class: &str, name: &str, run: &Run) -> String {
    let fault = run
        .checks
        .iter()
        .find(|finding| finding.verdict == run.verdict && run.verdict != Verdict::Passed)
        .map(|first| {
            let all = run
                .checks
                .iter()
                .filter(|finding| finding.verdict != Verdict::Passed)
                .map(|finding| format!("{}: {}\n", finding.check, finding.detail));
            let tag = if run.verdict == Verdict::Error { "error" } else { "failure" };
            format!(
                "<{tag} message=\"{}\">{}</{tag}>",
                escaped(&first.check),
                escaped(&String::from_iter(all))
            )
        });
    format!(
        "    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3}\">{}</testcase>\n",
        escaped(class),
        escaped(name),
        run.seconds,
        fault.unwrap_or_default()
    )
}

impl Report {
    pub fn junit(&self) -> String {
        let suites = self.variants.iter().map(|variant| {
            let tests = variant.cases.iter().flat_map(|case| {
                let name = |at: usize| {
                    if case.results.len() > 1 {
                        format!("{} #{}", case.name, at + 1)
                    } else {
                        case.name.clone()
                    }
                };
                case.results
                    .iter()
                    .enumerate()
                    .map(move |(at, run)| test(&variant.name, &name(at), run))
            });
            let (errors, failures) = (
                variant.cases.iter().map(|case| case.errors).sum::<usize>(),
                variant.tally.runs - variant.tally.passed,
            );
            let counts = format!(
                "tests=\"{}\" failures=\"{failures}\" errors=\"{errors}\"",
                variant.tally.runs + errors
            );
            format!(
                "  <testsuite name=\"{}\" {counts}>\n{}  </testsuite>\n",
                escaped(&variant.name),
                String::from_iter(tests)
            )
        });
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n{}</testsuites>\n",
            String::from_iter(suites)
        )
    }
}
