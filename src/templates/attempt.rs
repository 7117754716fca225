//! Turns the excerpt around one event into a template, or into the reason why it gives none.

use super::{
    Options, Outcome, Quake,
    cut::Windows,
    excerpt::Excerpt,
    glitches::glitches,
    matcher::Site,
    picking::{Search, frame_rows, pick, strongest},
    quantile,
};
use crate::{
    signal::{Rows, Timestamp, overlap, row_count},
    stages::{
        Threshold,
        template_match::{Pattern, Template, exact_scores},
    },
};

/// A template scores 1 on its own data, to rounding.
const LEAST_OWN_SCORE: f32 = 0.99;
const GLITCH: &str = "a glitch on all channels (a spike, or shaking of the interrogator)";

pub struct Cut {
    pub template: Template,
    pub pattern: Pattern,
    pub summary: String,
}

/// One event, and what it is judged by.
pub struct Attempt<'a> {
    pub site: &'a Site,
    pub options: Options,
    pub thresholds: Vec<&'a Threshold>,
    pub name: &'a str,
    pub quake: &'a Quake,
    pub from: Timestamp,
    pub until: Timestamp,
    pub next: Option<Timestamp>,
    pub rival: Option<&'a Quake>,
}

impl Attempt<'_> {
    /// What is the same on every channel is never taken for the event.
    pub fn cut(&self, excerpt: &Excerpt) -> Result<Cut, Outcome> {
        let glitches = glitches(excerpt, frame_rows(self.site.length));
        self.cut_without(excerpt, &glitches).map_err(|outcome| match outcome {
            Outcome::Unheard(reason) if !glitches.is_empty() => {
                Outcome::Unheard(format!("{reason}; {GLITCH} was left out"))
            }
            outcome => outcome,
        })
    }

    /// `ignored` are frames, in order.
    fn cut_without(&self, excerpt: &Excerpt, ignored: &[usize]) -> Result<Cut, Outcome> {
        let (Self { site, quake, options, .. }, layout) = (self, excerpt.layout);
        let (rate, length) = (layout.rate, site.length);
        let time_of =
            |row: usize| excerpt.clock.time_at_rate(rate, excerpt.rows.start + row as i64).rounded_to_micros();
        let row_of = |time: Timestamp| rate.rows(time.since(time_of(0)));
        // A recording that starts after the origin time gives its first seconds as the noise.
        let first = row_of(self.from).max(5 * length as i64 / 4);
        let before_next = self.next.map_or(i64::MAX, |next| (row_of(next) - length as i64).max(row_of(self.from)));
        let last = row_of(self.until).min(before_next).max(0);
        let search = Search { starts: first as usize..=last as usize, origin: quake.origin.map(row_of), length };
        let picks = pick(excerpt, &search, ignored).ok_or_else(Outcome::too_little_data)?;

        let mut windows = Windows::cut(excerpt, &picks, length);
        let snr = quantile(windows.snr[picks.stretch.clone()].iter().copied(), 0.5);
        if snr.is_nan() {
            return Err(Outcome::too_little_data());
        }
        let within = match self.next.filter(|_| last == before_next) {
            Some(next) => format!("before the next event at {next}"),
            None => format!("within {} s", self.until.since(quake.time)),
        };
        if f64::from(snr) < options.min_snr {
            let needed = options.min_snr;
            return Err(Outcome::Unheard(format!(
                "nothing {within} is over {snr:.1} times the noise; --min-snr is {needed}"
            )));
        }
        if f64::from(picks.rise) < options.min_snr.ln() / 2.0 {
            return Err(Outcome::Unheard(format!("nothing {within} stands out from what came just before")));
        }
        let frame = frame_rows(length);
        for (snr, start) in windows.snr.iter_mut().zip(&picks.starts) {
            if ignored
                .get(ignored.partition_point(|&at| at < start / frame))
                .is_some_and(|at| at * frame < start + length)
            {
                *snr = f32::NAN;
            }
        }
        let clear = windows.snr.iter().filter(|&&snr| f64::from(snr) >= options.min_snr).count();
        if clear == 0 || (!ignored.is_empty() && 4 * clear < picks.stretch.len()) {
            return Err(Outcome::Refused(format!("{GLITCH} lies within its window")));
        }
        let (template, start) = windows.into_template(&picks, rate.hz(), options.min_snr);
        if let Some(rival) = self.rival.filter(|rival| time_of(picks.onset).since(rival.time) < options.search_s) {
            return Err(Outcome::Refused(format!("its arrival may be that of the event at {}", rival.time)));
        }
        let row = excerpt.rows.start + start as i64;
        let onset = excerpt.rows.start + picks.onset as i64;
        self.refuse_duplicate(excerpt, onset.min(row) - length as i64..row + length as i64)?;

        let template = Template {
            distance_m: (0..layout.width()).map(|column| layout.columns.distance_m(column)).collect(),
            magnitude: quake.magnitude,
            origin_offset_s: quake.origin.map(|origin| time_of(start).since(origin)),
            hypocentre: quake.hypocentre,
            event: quake.id.clone(),
            provenance: Some(site.provenance.clone()),
            ..template
        };
        let pattern = Pattern::new(self.name.into(), template.clone(), layout, &site.provenance)
            .map_err(|error| Outcome::Refused(format!("{error:#}")))?;
        self.find_itself(excerpt, &pattern, row)?;
        let summary = format!(
            "starts {:.2} s later, {snr:.1} times the noise, {} of {} channels, moveout {:.2} s",
            time_of(start).since(quake.time),
            template.weights.iter().filter(|&&weight| weight > 0.0).count(),
            template.channels(),
            rate.seconds((pattern.span() - length) as i64)
        );
        Ok(Cut { template, pattern, summary })
    }

    fn refuse_duplicate(&self, excerpt: &Excerpt, rows: Rows) -> Result<(), Outcome> {
        let room = (excerpt.rows.end - rows.start.max(excerpt.rows.start)) as usize;
        let bank: Vec<&Pattern> = self.site.bank.iter().filter(|pattern| pattern.span() <= room).collect();
        let Some(span) = bank.iter().map(|pattern| pattern.span()).max().filter(|_| self.options.max_similarity < 1.0)
        else {
            return Ok(());
        };
        let scores = exact_scores(excerpt.input, &bank, &overlap(&rows, &matches(excerpt, span)));
        let (best, score) = strongest(scores.iter().map(|scores| strongest(scores.iter().copied()).1));
        if f64::from(score) < self.options.max_similarity {
            return Ok(());
        }
        Err(Outcome::Covered(format!("a near-duplicate of {}, which matches it with {score:.2}", bank[best].name)))
    }

    /// The template must peak at its own `row`, above the level that its scores on the excerpt set.
    fn find_itself(&self, excerpt: &Excerpt, pattern: &Pattern, row: i64) -> Result<(), Outcome> {
        let rows = matches(excerpt, pattern.span());
        let scores = exact_scores(excerpt.input, &[pattern], &rows).remove(0);
        let own = scores[row_count(&(rows.start..row))];
        let median = quantile(scores.iter().copied(), 0.5);
        let mad = quantile(scores.iter().map(|score| (score - median).abs()), 0.5);
        let levels = self.thresholds.iter().map(|threshold| threshold.level_for(median, mad));
        let level = levels.reduce(f32::min).unwrap_or(f32::NEG_INFINITY);
        if own >= LEAST_OWN_SCORE && own > level {
            return Ok(());
        }
        Err(Outcome::Refused(format!(
            "it does not find itself, with a score of {own:.2} against a level of {level:.2}; lower the threshold, \
             widen the band or raise --length-s"
        )))
    }
}

/// The rows of an excerpt where a template of this span fits.
fn matches(excerpt: &Excerpt, span: usize) -> Rows {
    excerpt.rows.start..excerpt.rows.end - span as i64 + 1
}
