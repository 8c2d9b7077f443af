//! Fits to softmax experts, and to experts who saw only some arms, by integrating over drawn contexts.

use super::atoms::{Atoms, Columns, log_densities, mixture_log_densities};
use super::compression::compress;
use super::parametric::{self, Anchor, Likelihood};
use super::{Experts, Fitted};
use crate::error::Result;
use crate::family::bandit::belief::Belief;
use crate::family::bandit::draws::WIDTH;
use crate::family::bandit::prior::{Component, SoftmaxTilt, Tilt};
use crate::family::bandit::{Bandit, BanditPrior};
use crate::fit::{FitReport, FitRun, Likelihoods, check_converged, log_trusted, max_entropy, rationality};
use crate::math::slices::{self, add_scaled, dot, log_sum_exp, softmax};
use crate::memory;

/// A tilt is kept exactly if it costs no more per arm than this to evaluate ...
const MAX_TILT_COST: usize = 100;
/// ... and if its logarithm stays below this, so that rejection from the reference is quick.
const MAX_LOG_TILT: f64 = 7.0;
/// Rounds of drawing atoms nearer to the prior, where the reference's own cover it poorly.
const ADAPTATIONS: usize = 2;
const PARAMETRIC_ROUNDS: i32 = 6;

fn independent(beliefs: &[Belief]) -> Result<Component> {
    Ok(Component { log_weight: 0.0, beliefs: memory::copied(beliefs)? })
}

/// The `β` under which the reference prior explains the choices best.
///
/// Choices show only `β` times the gaps between arms, so it is the reference that fixes the gaps' size.
pub(super) fn estimate_rationality(run: &FitRun, model: &Bandit, experts: &Experts) -> Result<f64> {
    let atoms = Atoms::draw(run, &[independent(&model.reference)?], Atoms::affordable(model.arms(), experts))?;
    rationality::estimate(run, 1.0 / model.reference[0].variance().sqrt(), |rationality| {
        let likelihoods =
            atoms.likelihoods(&run.stage(0.0, 0.0), experts, rationality, memory::copied(&atoms.log_weights)?)?;
        likelihoods.log_likelihood(run, &likelihoods.reference()?)
    })
}

/// The exact tilt where the reference's atoms cover it, and otherwise a mixture that approximates it.
pub(super) fn max_entropy(
    run: &FitRun,
    model: &Bandit,
    experts: &Experts,
    rationality: f64,
) -> Result<(Fitted, FitReport)> {
    let count = Atoms::affordable(model.arms(), experts);
    let mut proposal = vec![independent(&model.reference)?];
    let mut round = 0;
    loop {
        let stage = run.stage(round as f64 / (ADAPTATIONS + 1) as f64, (round + 1) as f64 / (ADAPTATIONS + 1) as f64);
        let atoms = Atoms::draw(run, &proposal, count)?;
        let mut log_reference = memory::copied(&atoms.log_weights)?;
        let mut statistics = Columns::new();
        if round > 0 {
            statistics = atoms.columns(Belief::statistics)?;
            add_scaled(&mut log_reference, 1.0, &log_densities(&statistics, &model.reference)?);
            add_scaled(&mut log_reference, -1.0, &mixture_log_densities(&statistics, &proposal)?);
        }
        let likelihoods = atoms.likelihoods(&stage.stage(0.0, 0.1), experts, rationality, log_reference)?;
        let mut tilt = max_entropy::fit(&stage.stage(0.1, 0.8), &likelihoods)?;
        if round == 0 {
            if is_covered(run, model, experts, &likelihoods, &tilt)? {
                return Ok((Fitted::Tilt(exact_tilt(run, experts, &likelihoods, &tilt)?), tilt.report));
            }
            statistics = atoms.columns(Belief::statistics)?;
        }
        softmax(&mut tilt.log_weights);
        let weights = tilt.log_weights;
        let support = (1.0 / dot(&weights, &weights)).min(experts.count() * 4.0);
        let components = compress(&stage.stage(0.8, 1.0), &atoms, &statistics, &weights, &model.reference, support)?;
        if round == ADAPTATIONS {
            return Ok((Fitted::Mixture(components), tilt.report));
        }
        // A quarter of the atoms keep coming from the reference, which bounds their weights.
        proposal = components
            .into_iter()
            .map(|part| Component { log_weight: part.log_weight + 0.75_f64.ln(), ..part })
            .collect();
        proposal.push(Component { log_weight: 0.25_f64.ln(), ..independent(&model.reference)? });
        round += 1;
    }
}

/// Whether the tilt is cheap, and flat enough that the atoms have seen all of it.
fn is_covered(
    run: &FitRun,
    model: &Bandit,
    experts: &Experts,
    likelihoods: &Likelihoods,
    tilt: &max_entropy::Tilt,
) -> Result<bool> {
    let cost: usize = experts.distinct.iter().map(|(_, choices)| choices.cost()).sum();
    let atoms = likelihoods.atoms() as f64;
    // A row's marginal, times the number of atoms, counts those that come near its best one.
    let marginals = likelihoods.marginals(run, &likelihoods.reference()?)?;
    Ok(cost <= MAX_TILT_COST * model.arms()
        && marginals.iter().all(|marginal| marginal * atoms >= 8.0)
        && slices::max(&tilt.log_weights) + atoms.ln() <= MAX_LOG_TILT.min((atoms / 32.0).ln()))
}

fn exact_tilt(run: &FitRun, experts: &Experts, likelihoods: &Likelihoods, tilt: &max_entropy::Tilt) -> Result<Tilt> {
    let multipliers = memory::collect(
        tilt.log_multipliers.iter().zip(likelihoods.log_scales()).map(|(log, scale)| (log + scale).exp()),
    )?;
    let exponents = likelihoods.combine(run, &multipliers)?;
    let (log_mean, trust) = (log_sum_exp(&exponents) - (exponents.len() as f64).ln(), run.options.trust);
    let terms =
        tilt.log_multipliers.iter().zip(&experts.distinct).map(|(log, (_, choices))| (log.max(-1e3), choices.clone()));
    Ok(Tilt::Softmax(SoftmaxTilt {
        terms: memory::collect(terms)?,
        log_partition: log_mean - trust.ln(),
        log_floor: (1.0 - trust).ln().max(-1e9),
        log_bound: log_trusted(trust, slices::max(&exponents) - log_mean, 0.0),
    }))
}

/// Importance sampling is only good near where the atoms were drawn, so each round is also held
/// near its start, less tightly than the last, and then draws again.
pub(super) fn parametric(
    run: &FitRun,
    model: &Bandit,
    experts: &Experts,
    rationality: f64,
) -> Result<(Fitted, FitReport)> {
    let count = Atoms::affordable(model.arms(), experts).min(1 << 14);
    let evidence = parametric::evidence(experts.count());
    let (mut beliefs, mut report) = (memory::copied(&model.reference)?, FitReport::default());
    for round in 0..PARAMETRIC_ROUNDS {
        let stage = run.stage(
            f64::from(round) / f64::from(PARAMETRIC_ROUNDS),
            f64::from(round + 1) / f64::from(PARAMETRIC_ROUNDS),
        );
        let atoms = Atoms::draw(run, &[independent(&beliefs)?], count)?;
        let statistics = atoms.columns(Belief::statistics)?;
        let mut likelihood = Reweighting {
            run: stage.stage(0.0, 0.0),
            likelihoods: atoms.likelihoods(
                &stage.stage(0.0, 0.1),
                experts,
                rationality,
                memory::copied(&atoms.log_weights)?,
            )?,
            drawn_from: log_densities(&statistics, &beliefs)?,
            statistics,
            slopes: Vec::new(),
            effective_atoms: 0.0,
        };
        // Noise in the atoms pulls on every parameter, so many parameters or few atoms need a firmer hold.
        let noise = (8.0 * model.arms() as f64 / count as f64).sqrt();
        let hold = Anchor { beliefs: &beliefs, strength: evidence * 0.5_f64.powi(round + 1).max(noise) };
        let anchors = [Anchor { beliefs: &model.reference, strength: 1.0 }, hold];
        let (reached, found) = parametric::climb(&stage, &beliefs, &anchors, evidence, &mut likelihood)?;
        (beliefs, report.residual, report.iterations) =
            (reached, found.residual(), report.iterations + found.iterations);
        report.effective_sample_size = likelihood.effective_atoms;
    }
    check_converged("the parametric fit", report.residual, parametric::TOLERANCE, report.iterations)?;
    Ok((Fitted::independent(beliefs), report))
}

/// The mean log-likelihood of any beliefs, by reweighting fixed atoms.
struct Reweighting<'a> {
    run: FitRun<'a>,
    likelihoods: Likelihoods,
    statistics: Columns,
    drawn_from: Vec<f64>,
    /// The derivatives by each arm's two coefficients.
    slopes: Vec<[f64; 2]>,
    effective_atoms: f64,
}

impl Likelihood for Reweighting<'_> {
    fn evaluate(&mut self, beliefs: &[Belief]) -> Result<f64> {
        let mut weights = log_densities(&self.statistics, beliefs)?;
        add_scaled(&mut weights, -1.0, &self.drawn_from);
        softmax(&mut weights);
        self.effective_atoms = 1.0 / dot(&weights, &weights);
        let (value, mut pulls) = self.likelihoods.gradient(&self.run, &weights)?;
        pulls.iter_mut().zip(&weights).for_each(|(pull, weight)| *pull = weight * (*pull - 1.0));
        self.slopes =
            memory::collect(self.statistics.iter().map(|[first, second]| [dot(&pulls, first), dot(&pulls, second)]))?;
        Ok(value)
    }

    fn rise(&self, arm: usize, from: Belief, to: Belief) -> f64 {
        (0..2).map(|index| self.slopes[arm][index] * (to.coefficients()[index] - from.coefficients()[index])).sum()
    }
}

pub(super) fn score(run: &FitRun, prior: &BanditPrior, experts: &Experts) -> Result<f64> {
    let atoms = Atoms::draw(run, &prior.components, Atoms::affordable(prior.model.arms(), experts))?;
    let mut log_weights = memory::copied(&atoms.log_weights)?;
    let mut scratch = memory::filled(prior.model.arms(), [0.0; WIDTH])?;
    for (batch, log_weights) in atoms.batches().zip(log_weights.chunks_mut(WIDTH)) {
        add_scaled(log_weights, 1.0, &prior.log_tilts(batch, &mut scratch));
    }
    let likelihoods = atoms.likelihoods(run, experts, prior.rationality, log_weights)?;
    likelihoods.log_likelihood(run, &likelihoods.reference()?)
}
