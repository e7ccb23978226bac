//! An HTML report in one file: the scores, how honest the confidence is, and the worst misses with their frames.

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Column;
use super::labels::Label;
use super::metrics::{BINS, Outcome, reliability};
use crate::grounding::Interval;

const MOST_MISSES: usize = 12;
const STYLE: &str = "
    :root { color-scheme: light dark; --truth: #1a9660; --moment: #d9730d; --line: #8884 }
    body { font: 15px/1.5 system-ui, sans-serif; max-width: 66rem; margin: 2rem auto; padding: 0 1rem }
    table { border-collapse: collapse; font-variant-numeric: tabular-nums }
    th, td { padding: .15rem .8rem; text-align: right; border-bottom: 1px solid var(--line) }
    th:first-child { text-align: left }
    article { border-top: 1px solid var(--line); margin-top: 1.5rem }
    h3, article p { margin: .4rem 0 }
    svg { width: 100%; height: 1.6rem; background: var(--line) }
    .truth { fill: var(--truth); color: var(--truth) } .moment { fill: var(--moment); color: var(--moment) }
    .pair { display: flex; gap: 1rem } figure { flex: 0 1 50%; margin: 0 } img { width: 33%; padding-right: .3% }
";

/// JPEGs of a label's footage at some times, in seconds.
pub type Stills<'a> = &'a dyn Fn(&Label, &[f64]) -> Vec<Vec<u8>>;

/// What went wrong, and how badly. A confident wrong answer is worst, and then an event that was missed.
fn fault(outcome: &Outcome) -> Option<(f64, &'static str)> {
    match (outcome.present(), outcome.returned > 0, outcome.iou(1)) {
        (false, true, _) => Some((2.0 + outcome.confidence(), "Answered, though it never happens")),
        (true, true, iou) if iou < 0.1 => {
            Some((2.0 + outcome.confidence(), "The best moment is the wrong one"))
        }
        (true, false, _) => Some((2.0 - outcome.confidence(), "No match, though it happens")),
        (true, true, iou) if iou < 0.5 => Some((1.0 - iou, "The best moment's edges are far off")),
        _ => None,
    }
}

fn miss(label: &Label, outcome: &Outcome, fault: &str, stills: Stills) -> Markup {
    let best = outcome.predictions.first().map(|best| best.interval);
    let nearness = |window: &&Interval| best.map_or(0.0, |best| best.overlap(**window));
    let truth = outcome.truth.iter().max_by(|a, b| nearness(a).total_cmp(&nearness(b))).copied();
    let shown: Vec<_> = [("truth", "Label", truth), ("moment", "Best moment", best)]
        .into_iter()
        .filter_map(|(class, title, interval)| Some((class, title, interval?)))
        .collect();
    let times = shown.iter().flat_map(|(.., i)| [0.17, 0.5, 0.83].map(|share| i.start + share * i.length()));
    let frames = stills(label, &Vec::from_iter(times));
    let returned =
        outcome.predictions.iter().take(outcome.returned.max(1)).map(|p| ("moment", 1, p.interval));
    let bars: Vec<_> = outcome.truth.iter().map(|window| ("truth", 0, *window)).chain(returned).collect();
    let end = bars.iter().map(|(.., interval)| interval.end).fold(1.0, f64::max);
    html! {
        article {
            h3 { "“" (label.query) "”" }
            p {
                (fault) ". Confidence " (format!("{:.2}, IoU {:.2}", outcome.confidence(), outcome.iou(1)))
                "; qid " (label.qid.0) @if let [clip] = &label.clips[..] { " in " (clip.vid.0) } "."
            }
            svg viewBox=(format!("0 0 {end} 2")) preserveAspectRatio="none" role="img"
                aria-label=(format!("Labels above and moments below, from 0 to {end:.0} s")) {
                @for (class, row, interval) in &bars {
                    rect class=(class) x=(interval.start) y=(row) width=(interval.length().max(end / 500.0)) height="1" {}
                }
            }
            div.pair {
                @for (index, (class, title, interval)) in shown.iter().enumerate() {
                    figure {
                        figcaption class=(class) { (title) (format!(": {:.1} to {:.1} s", interval.start, interval.end)) }
                        @for jpeg in frames.iter().skip(3 * index).take(3).filter(|jpeg| !jpeg.is_empty()) {
                            img alt=(title) src={ "data:image/jpeg;base64," (BASE64_STANDARD.encode(jpeg)) };
                        }
                    }
                }
            }
        }
    }
}

/// The misses are those of the first column.
pub fn report(title: &str, labels: &[Label], columns: &[Column], stills: Stills) -> String {
    let outcomes = &columns[0].outcomes;
    let mut misses: Vec<_> =
        labels.iter().zip(outcomes).filter_map(|(l, o)| Some((l, o, fault(o)?))).collect();
    misses.sort_by(|a, b| b.2.0.total_cmp(&a.2.0));
    let bins = reliability(&Vec::from_iter(outcomes));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "momentd eval: " (title) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { (title) }
                p { (labels.len()) " queries. Scores are percentages, apart from ece, with 95% bootstrap intervals." }
                table {
                    tr { th { "Score" } @for column in columns { th { (column.name) } } }
                    @for (row, score) in columns[0].scores.iter().enumerate().filter(|(_, score)| score.is_shown()) {
                        tr { th { (score.name) } @for column in columns { td { (column.scores[row].describe()) } } }
                    }
                }
                h2 { "Confidence" }
                p { "Each query's best candidate, by its confidence. It is right at an IoU of 0.5 or more." }
                table {
                    tr { th { "Confidence" } th { "Queries" } th { "Mean confidence" } th { "Right" } }
                    @for (index, bin) in bins.iter().enumerate().filter(|(_, bin)| bin.queries > 0) {
                        tr {
                            th { (format!("{:.1} to {:.1}", index as f64 / BINS as f64, (index + 1) as f64 / BINS as f64)) }
                            td { (bin.queries) }
                            @for sum in [bin.confidence, bin.right] { td { (format!("{:.2}", sum / bin.queries as f64)) } }
                        }
                    }
                }
                h2 { "The worst " (misses.len().min(MOST_MISSES)) " of " (misses.len()) " misses" }
                @for (label, outcome, (_, fault)) in misses.iter().take(MOST_MISSES) { (miss(label, outcome, fault, stills)) }
            }
        }
    };
    page.into_string()
}
