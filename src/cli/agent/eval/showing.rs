//! A report at the terminal.

use crate::cli::output;
use crate::evals::{CaseResult, Report, Verdict};
use anyhow::Result;
use std::collections::BTreeMap;

fn cell(case: &CaseResult) -> String {
    let mark = if case.errors > 0 {
        "!"
    } else if case.tally.passed == case.tally.runs {
        "✓"
    } else {
        "✗"
    };
    let (count, [low, high]) = (case.results.len(), case.interval.map(|end| end * 100.0));
    let mean = |figure: fn(&crate::evals::Run) -> f64| {
        case.results.iter().map(figure).sum::<f64>() / count as f64
    };
    let interval = if count > 1 { format!(" ({low:.0}–{high:.0}%)") } else { String::new() };
    let errors = if case.errors > 0 {
        format!(", {}", output::count(case.errors, "error"))
    } else {
        String::new()
    };
    format!(
        "{mark} {}/{}{interval}{errors}, {:.0} tokens, {:.1} s",
        case.tally.passed,
        case.tally.runs,
        mean(|run| run.tokens as f64),
        mean(|run| run.seconds)
    )
}

pub fn show(Report { variants, chance_of_difference, gate, .. }: &Report) -> Result<()> {
    for (variant, case) in
        variants.iter().flat_map(|variant| variant.cases.iter().map(move |case| (variant, case)))
    {
        let mut faults = BTreeMap::<_, Vec<_>>::new();
        for (run, finding) in
            case.results.iter().flat_map(|run| run.checks.iter().map(move |finding| (run, finding)))
        {
            faults
                .entry(&finding.check)
                .or_default()
                .extend((finding.verdict != Verdict::Passed).then_some((run, finding)));
        }
        for (count, (run, first)) in
            faults.values().filter_map(|all| Some((all.len(), all.first()?)))
        {
            let whose =
                if variants.len() > 1 { format!(" with {}", variant.name) } else { String::new() };
            let task =
                run.task_id.as_ref().map_or(String::new(), |id| format!(", as in task {id}"));
            let how = if first.verdict == Verdict::Error { "had an error" } else { "failed" };
            output::line(format_args!(
                "{}{whose}: {} {how} in {}{task}\n  {}\n",
                case.name,
                first.check,
                output::count(count, "run"),
                first.detail.replace('\n', "\n  ")
            ))?;
        }
    }
    let side_by_side = |cells: Vec<String>| {
        String::from_iter(cells.iter().map(|cell| format!("{cell:48}"))).trim_end().to_owned()
    };
    let head = (variants.len() > 1).then(|| {
        [String::new(), side_by_side(variants.iter().map(|variant| variant.name.clone()).collect())]
    });
    let rows = variants[0].cases.iter().enumerate().map(|(at, case)| {
        [
            case.name.clone(),
            side_by_side(variants.iter().map(|variant| cell(&variant.cases[at])).collect()),
        ]
    });
    let totals = variants.iter().map(|variant| {
        format!("{} of {} passed", variant.tally.passed, output::count(variant.tally.runs, "run"))
    });
    output::table(
        head.into_iter().chain(rows).chain([[String::new(), side_by_side(totals.collect())]]),
    )?;
    chance_of_difference.iter().try_for_each(|chance| {
        output::line(format_args!(
            "Luck alone gives such a difference with a chance of {chance:.3}."
        ))
    })?;
    if let Some(gate) = gate {
        output::warnings(&gate.notes);
        gate.regressions
            .iter()
            .try_for_each(|text| output::line(format_args!("Regression: {text}.")))?;
        gate.regressions
            .is_empty()
            .then(|| output::line("No regression from the baseline."))
            .transpose()?;
    }
    Ok(())
}
