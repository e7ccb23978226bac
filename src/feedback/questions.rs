//! The `questions` operation.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Feedback;
use super::store::{MOST_ANSWERS, Question};
use crate::api::{Call, Lane, Operation, Problem, limit};

/// List the questions that were asked.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListQuestions {
    /// The default is 100.
    #[schemars(range(min = 1, max = MOST_ANSWERS))]
    pub limit: Option<usize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct QuestionList {
    /// The newest first.
    pub questions: Vec<Question>,
}

impl Operation for ListQuestions {
    type Owner = Feedback;
    type Reply = QuestionList;
    const TOPIC: &str = "questions";
    const LANE: Lane = Lane::Quick;
    const LISTS: bool = true;

    fn serve(&self, feedback: &Feedback, _: &Call) -> Result<QuestionList, Problem> {
        let most = limit(self.limit, MOST_ANSWERS as usize)?;
        Ok(QuestionList { questions: feedback.store.answers.questions(most as u32)? })
    }
}
