//! Regret on simulated clustered populations.

use anyhow::Result;
use experiments::runner;
use experiments::statistics::Estimate;
use experiments::table::Table;
use experior::{Agent, FitOptions, LinearRewards, LinearSpec, Model, Policy, Prior, Step};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use crate::oracle::Oracle;
use crate::population::{ACTIONS, FEATURES, Population, best, normal, options, softmax};
use crate::surveys::{self, Choice};

const EXPERTS: u64 = 500;
const STEPS: usize = 200;

/// What the learner hears after acting.
#[derive(Clone, Copy)]
enum Feedback {
    /// The reward, with noise of variance 1, times a factor and raised by a level.
    Reward(f64, f64),
    /// Yes, with the reward less 1 as log-odds.
    Answer,
    /// The person's own choice.
    Choice,
}

/// A learner's name, what it hears, whether it is told the rewards' scale, and its experts' undisclosed β.
type Setting = (&'static str, Feedback, bool, Option<f64>);

const PLAIN: Feedback = Feedback::Reward(1.0, 0.0);
const SETTINGS: [Setting; 12] = [
    ("scale and noise given", PLAIN, true, Some(1.0)),
    ("scale and noise given, no demonstrations", PLAIN, true, None),
    ("the defaults", PLAIN, false, Some(1.0)),
    ("experts' β is 0.2", PLAIN, false, Some(0.2)),
    ("experts' β is 5", PLAIN, false, Some(5.0)),
    ("rewards × 100 + 1,000", Feedback::Reward(100.0, 1000.0), false, Some(1.0)),
    ("no demonstrations", PLAIN, false, None),
    ("rewards × 100 + 1,000, no demonstrations", Feedback::Reward(100.0, 1000.0), false, None),
    ("yes or no", Feedback::Answer, false, Some(1.0)),
    ("yes or no, no demonstrations", Feedback::Answer, false, None),
    ("own choices", Feedback::Choice, false, Some(1.0)),
    ("own choices, no demonstrations", Feedback::Choice, false, None),
];

pub fn run(first_seed: u64, populations: u64, tasks: u64) -> Result<Vec<Table>> {
    let seeds: Vec<u64> = (first_seed..first_seed + populations).collect();
    let results = runner::run("populations", &seeds, |&seed| measure(seed, tasks))?;
    let column = |index: usize| results.iter().map(|regrets| regrets[index]).collect::<Vec<_>>();
    let title = format!("Regret after {STEPS} steps, on {populations} clustered populations with {tasks} tasks each");
    let mut table = Table::new(&title, ["learner", "regret", "over that of the true prior"]);
    let names = ["Thompson sampling with the true prior"].into_iter().chain(SETTINGS.map(|setting| setting.0));
    for (index, name) in names.enumerate() {
        let ratio = Estimate::ratio(&column(index), &column(0));
        table.row(name, [Estimate::of(column(index)).to_string(), format!("{ratio:.2}")]);
    }
    Ok(vec![table])
}

/// The mean regret of the oracle, then of each setting, on the same tasks.
fn measure(seed: u64, tasks: u64) -> Result<Vec<f64>> {
    let population = Population::new(seed);
    let task_seeds = || (0..tasks).map(|task| seed << 32 | task);
    let oracle = task_seeds().map(|task| {
        let (mut oracle, mut random) = (Oracle::new(&population), Pcg64Mcg::seed_from_u64(!task));
        play(&population, task, |offer, utilities, noise| {
            let action = best(offer.utilities(&oracle.draw(&mut random)));
            oracle.update(&offer.values[action * FEATURES..][..FEATURES], utilities[action] + normal(noise));
            Ok(action)
        })
    });
    let mut regrets = vec![oracle.sum::<Result<f64>>()?];

    let mut priors: Vec<(LinearSpec, Option<f64>, Prior)> = Vec::new();
    for (_, feedback, told, beta) in SETTINGS {
        let rewards =
            if matches!(feedback, Feedback::Answer) { LinearRewards::Bernoulli } else { LinearRewards::Gaussian };
        let given = told.then_some(1.0);
        let spec = LinearSpec { rewards, noise: given, scale: given, ..LinearSpec::new(ACTIONS, FEATURES) };
        let known = priors.iter().find(|other| other.0 == spec && other.1 == beta).map(|other| Ok(other.2.clone()));
        let prior = known.unwrap_or_else(|| fit(&population, seed, &spec, beta))?;
        regrets.push(task_seeds().map(|task| learn(&population, task, &prior, feedback)).sum::<Result<f64>>()?);
        priors.push((spec, beta, prior));
    }
    Ok(regrets.iter().map(|total| total / tasks as f64).collect())
}

fn fit(population: &Population, seed: u64, spec: &LinearSpec, beta: Option<f64>) -> Result<Prior> {
    let (model, random) = (Model::linear(spec)?, &mut Pcg64Mcg::seed_from_u64(!seed));
    let experts: Vec<_> = (0..EXPERTS).filter_map(|id| Some(population.expert(random, id, beta?))).collect();
    Ok(Prior::fit(&model, &surveys::demos(&model, &experts)?, &FitOptions { threads: 1, ..FitOptions::default() })?)
}

fn learn(population: &Population, task: u64, prior: &Prior, feedback: Feedback) -> Result<f64> {
    let mut agent = Agent::new(prior, !task, &Default::default())?;
    let mut policy = Policy::new(&agent)?;
    play(population, task, |offer, utilities, noise| {
        agent.sample_policy(&mut policy)?;
        let action = policy.act(&offer.observation())?;
        let step = Step { observation: offer.observation(), action, ..Step::default() };
        agent.update(&match feedback {
            Feedback::Reward(factor, level) => {
                Step { reward: level + factor * (utilities[action] + normal(noise)), ..step }
            }
            Feedback::Answer => Step { reward: softmax(noise, [1.0, utilities[action]].into_iter()) as f64, ..step },
            Feedback::Choice => Step { action: softmax(noise, utilities.iter().copied()), expert_choice: true, ..step },
        })?;
        Ok(action)
    })
}

/// The regret of `step`, which gets the options, their worth and a source of noise, and returns its action.
fn play(
    population: &Population,
    task: u64,
    mut step: impl FnMut(&Choice, &[f64], &mut Pcg64Mcg) -> Result<usize>,
) -> Result<f64> {
    let random = &mut Pcg64Mcg::seed_from_u64(task);
    let (weights, mut noise) = (population.person(random), Pcg64Mcg::from_rng(random));
    let regrets = (0..STEPS).map(|_| {
        let offer = options(random);
        let utilities: Vec<f64> = offer.utilities(&weights).collect();
        Ok(utilities[best(utilities.iter().copied())] - utilities[step(&offer, &utilities, &mut noise)?])
    });
    regrets.sum()
}
