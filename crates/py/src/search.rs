//! The search of whole pictures, with a head and a judge that are written in Python.

use std::cell::RefCell;

use momentd_grounding::{self as grounding, Depth, Motion, Settings, Wanted};
use numpy::ndarray::{Array2, Array3, Axis};
use numpy::{Ix1, PyArray1, PyArray2, PyArray3, ToPyArray};
use pyo3::prelude::*;

use crate::arrays::{Floats, flat, owned, require};
use crate::footage::Footage;
use crate::modes::{Mode, grid};

/// The search sharpens a boundary in windows that are `max_frames / 12` times finer, and needs that to be 2.
const LEAST_FRAMES: usize = 24;

#[pyclass(module = "momentd_core", frozen)]
pub struct Query(grounding::Query);

#[pymethods]
impl Query {
    #[new]
    #[pyo3(signature = (text, look = None, motion = None))]
    fn new(text: Floats, look: Option<Floats>, motion: Option<(Floats, usize)>) -> PyResult<Self> {
        let mut query = grounding::Query::plain(owned::<Ix1>("text", &text)?.to_vec());
        let vector = |name: &str, array: &Floats| -> PyResult<Vec<f32>> {
            let vector = owned::<Ix1>(name, array)?;
            require(vector.len() == query.text.len(), &format!("{name} and text differ in width"))?;
            Ok(vector.to_vec())
        };
        if let Some(look) = look {
            query.look = vector("look", &look)?;
        }
        if let Some((motion, reach)) = motion {
            require(reach > 0, "motion's reach must be at least 1")?;
            query.motion = Some(Motion { vector: vector("motion", &motion)?, reach });
        }
        Ok(Self(query))
    }
}

#[pyclass(module = "momentd_core", frozen, get_all)]
pub struct Window {
    embeddings: Py<PyArray2<f32>>,
    query: Py<PyArray1<f32>>,
    context: Py<PyArray1<f32>>,
    anchors: Py<PyArray2<f32>>,
}

impl Window {
    fn new(py: Python, window: &grounding::Window) -> Self {
        let anchors = window.anchors.iter().map(|anchor| [anchor.start as f32, anchor.end as f32]);
        Self {
            embeddings: window.embeddings.to_pyarray(py).unbind(),
            query: window.query.to_pyarray(py).unbind(),
            context: window.context.to_pyarray(py).unbind(),
            anchors: Array2::from(Vec::from_iter(anchors)).to_pyarray(py).unbind(),
        }
    }
}

#[pyclass(module = "momentd_core", frozen, get_all)]
pub struct Case {
    query: Py<PyArray1<f32>>,
    looks: Py<PyArray3<f32>>,
    facts: Py<PyArray2<f32>>,
    scene: Py<PyArray2<f32>>,
    context: Py<PyArray1<f32>>,
}

impl Case {
    fn new(py: Python, case: &grounding::JudgeInput) -> Self {
        Self {
            query: case.query.to_pyarray(py).unbind(),
            looks: case.looks.to_pyarray(py).unbind(),
            facts: case.facts.to_pyarray(py).unbind(),
            scene: case.scene.to_pyarray(py).unbind(),
            context: case.context.to_pyarray(py).unbind(),
        }
    }
}

#[pyclass(module = "momentd_core", frozen, get_all)]
pub struct Found {
    moments: Vec<Mode>,
    cut_short: bool,
    case: Py<Case>,
}

/// A copy of `case` with its candidates in the order in which the search returns them.
fn ranked<'a>(
    case: &grounding::JudgeInput,
    query: &'a [f32],
    confidences: &[f32],
) -> grounding::JudgeInput<'a> {
    let mut order = Vec::from_iter(0..confidences.len());
    order.sort_by(|a, b| confidences[*b].total_cmp(&confidences[*a]));
    let (looks, facts) = (case.looks.select(Axis(0), &order), case.facts.select(Axis(0), &order));
    grounding::JudgeInput { query, looks, facts, scene: case.scene.clone(), context: case.context }
}

fn ask_judge(judge: &Py<PyAny>, case: &grounding::JudgeInput) -> PyResult<Vec<f32>> {
    let confidences = Python::attach(|py| {
        PyResult::Ok(flat(&judge.bind(py).call1((Case::new(py, case),))?.extract::<Floats>()?))
    })?;
    let valid = confidences.len() == case.facts.nrows() && confidences.iter().all(|x| x.is_finite());
    require(valid, "the judge must give one finite confidence for each candidate")?;
    Ok(confidences)
}

fn check_frames(max_frames: usize) -> PyResult<()> {
    require(max_frames >= LEAST_FRAMES, &format!("max_frames must be at least {LEAST_FRAMES}"))
}

#[pyfunction]
#[pyo3(signature = (embeddings, query, head, judge, *, alpha, max_frames, limit, min_confidence))]
#[expect(clippy::too_many_arguments, reason = "Python passes half of them by keyword")]
pub fn search(
    embeddings: Floats,
    query: &Query,
    head: Py<PyAny>,
    judge: Option<Py<PyAny>>,
    alpha: f64,
    max_frames: usize,
    limit: u32,
    min_confidence: f64,
) -> PyResult<Found> {
    check_frames(max_frames)?;
    let (py, Query(query)) = (embeddings.py(), query);
    let footage = Footage::new(&embeddings, query.text.len())?;
    let (settings, wanted) =
        (Settings { alpha, max_frames }, Wanted { limit: limit as usize, min_confidence });
    // Rayon's threads call the head, and each needs the GIL to do so.
    let (found, case) = py.detach(|| {
        let head = |window: &grounding::Window| {
            let ask =
                |py: Python| grid(&head.bind(py).call1((Window::new(py, window),))?, window.anchors.len());
            Ok(Python::attach(ask)?)
        };
        let last = RefCell::new(grounding::JudgeInput {
            query: &query.text,
            looks: Array3::default((0, 2, query.text.len())),
            facts: Array2::default((0, 5)),
            scene: Array2::default((0, query.text.len())),
            context: [0.0; 3],
        });
        let judge = |case: &grounding::JudgeInput| {
            let confidences =
                judge.as_ref().map_or_else(|| Ok(case.unjudged()), |judge| ask_judge(judge, case))?;
            last.replace(ranked(case, &query.text, &confidences));
            Ok(confidences)
        };
        let found =
            grounding::search_to(Depth::FirstStage, &footage.runs(), query, settings, wanted, head, judge)?;
        anyhow::Ok((found, last.into_inner()))
    })?;
    Ok(Found {
        moments: found.candidates.into_iter().map(Mode::from).collect(),
        cut_short: found.cut_short,
        case: Py::new(py, Case::new(py, &case))?,
    })
}

#[pyfunction]
pub fn shortlist(embeddings: Floats, query: &Query, max_frames: usize) -> PyResult<Vec<(usize, usize)>> {
    check_frames(max_frames)?;
    let footage = Footage::new(&embeddings, query.0.text.len())?;
    let cores = embeddings.py().detach(|| grounding::shortlist(&footage.runs(), &query.0, max_frames));
    Ok(cores.into_iter().map(|(_, core)| (core.start as usize, core.end as usize)).collect())
}

#[pyfunction]
pub fn baseline(embeddings: Floats, query: &Query) -> PyResult<Vec<Mode>> {
    let Query(query) = query;
    let footage = Footage::new(&embeddings, query.text.len())?;
    let found = embeddings.py().detach(|| grounding::baseline(&footage.runs(), &query.text));
    Ok(found.candidates.into_iter().map(Mode::from).collect())
}
