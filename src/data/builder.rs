//! Checks rows from any source and groups them into episodes.

use super::demonstrations::{Demonstrations, Rows, Span};
use super::names::{EpisodeName, Names};
use super::{NO_ACTION, Observation, Shape};
use crate::error::{Result, check_count, ensure};
use crate::memory;

/// The most rows in one set of demonstrations.
pub(super) const MAX_ROWS: usize = 1 << 28;

/// One row of a log.
pub(super) struct Row<'a> {
    /// Rows with equal names are one episode; a row without one is an episode by itself.
    pub episode: Option<EpisodeName<'a>>,
    pub values: &'a [f64],
    /// Either every row of a log has a mask, or none has.
    pub mask: &'a [u8],
    /// The discrete and the continuous action. A final observation has neither.
    pub action: Option<(usize, &'a [f64])>,
}

#[derive(Clone, Copy, Default)]
struct EpisodeSoFar {
    rows: u32,
    ended: bool,
}

/// Collects rows into [`Demonstrations`].
pub(super) struct Builder {
    shape: Shape,
    rows: Rows,
    episode_of_row: Vec<u32>,
    episodes: Vec<EpisodeSoFar>,
    names: Names,
}

impl Builder {
    pub fn new(shape: Shape) -> Self {
        Self { shape, rows: Rows::default(), episode_of_row: Vec::new(), episodes: Vec::new(), names: Names::default() }
    }

    /// Reserves the largest column exactly, where the number of rows is known.
    pub fn with_capacity(shape: Shape, rows: usize) -> Result<Self> {
        let mut builder = Self::new(shape);
        builder.rows.observations = memory::with_capacity(rows * shape.observation_len())?;
        Ok(builder)
    }

    pub fn push(&mut self, row: &Row) -> Result<()> {
        check_count("the number of rows", self.episode_of_row.len() + 1, 1, MAX_ROWS)?;
        let number = row.episode.map_or(Ok(self.episodes.len()), |name| self.names.number(name))?;
        if number == self.episodes.len() {
            memory::push(&mut self.episodes, EpisodeSoFar::default())?;
        }
        let episode = &mut self.episodes[number];
        ensure!(
            !episode.ended,
            InvalidData,
            "the episode goes on after a row with no action; only its last row may have none"
        );

        let observation = Observation { values: row.values, time: episode.rows as usize, mask: row.mask };
        let rows = &mut self.rows;
        if let Some((action, continuous)) = row.action {
            self.shape.check_action(&observation, action, continuous)?;
            memory::push(&mut rows.actions, action as u32)?;
            memory::extend(&mut rows.continuous_actions, continuous)?;
        } else {
            ensure!(
                episode.rows > 0,
                InvalidData,
                "the action is missing; only the last of an episode's rows may have none"
            );
            self.shape.check_observation(&observation)?;
            memory::push(&mut rows.actions, NO_ACTION)?;
            (0..self.shape.continuous_action_len).try_for_each(|_| memory::push(&mut rows.continuous_actions, 0.0))?;
        }
        *episode = EpisodeSoFar { rows: episode.rows + 1, ended: row.action.is_none() };
        memory::extend(&mut rows.observations, row.values)?;
        memory::reserve(&mut rows.masks, row.mask.len())?;
        rows.masks.extend(row.mask.iter().map(|&allowed| u8::from(allowed != 0)));
        memory::push(&mut self.episode_of_row, number as u32)
    }

    pub fn finish(self) -> Result<Demonstrations> {
        let Self { shape, mut rows, episode_of_row, episodes, names } = self;
        drop(names);
        if !rows.masks.contains(&0) {
            rows.masks = Vec::new();
        }

        // Group the rows by episode, keeping their order within each.
        let mut next = 0;
        let mut spans = memory::collect(episodes.into_iter().map(|episode| {
            let start = next;
            next += episode.rows;
            Span { start, end: start, count: 1 }
        }))?;
        let mut order = memory::filled(episode_of_row.len(), 0)?;
        for (row, episode) in episode_of_row.into_iter().enumerate() {
            let span = &mut spans[episode as usize];
            order[span.end as usize] = row as u32;
            span.end += 1;
        }

        // Merge identical episodes.
        let table = Demonstrations { shape, rows, order, spans: Vec::new() };
        let compare = |left: &Span, right: &Span| table.episode_at(*left).compare(&table.episode_at(*right));
        spans.sort_unstable_by(compare);
        spans.dedup_by(|repeat, kept| {
            let same = compare(repeat, kept).is_eq();
            kept.count += u32::from(same);
            same
        });
        spans.shrink_to_fit();
        Ok(Demonstrations { spans, ..table })
    }
}
