//! Regret on simulated clustered populations.

use anyhow::Result;
use experiments::runner;
use experiments::statistics::Estimate;
use experiments::table::Table;
use experior::{Agent, AgentOptions, FitOptions, LinearRewards, LinearSpec, Model, Policy, Prior, Rule, Step};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use crate::oracle::Oracle;
use crate::population::{ACTIONS, FEATURES, Population, best, normal, options, softmax};
use crate::surveys::{self, Choice};

const EXPERTS: u64 = 500;
const STEPS: usize = 200;

/// The tasks from each population.
#[derive(Clone, Copy, clap::Args)]
pub struct Tasks {
    /// The number of tasks from each population.
    #[arg(long = "tasks", default_value_t = 128)]
    count: u64,
    /// Offers the same options at every step of a task, so that a learner must explore on purpose.
    #[arg(long)]
    same_options: bool,
}

/// One new person.
#[derive(Clone, Copy)]
struct Task<'a> {
    population: &'a Population,
    seed: u64,
    same_options: bool,
}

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

/// The experts' undisclosed β, and the number of choices that each made.
type Experts = Option<(f64, usize)>;

#[derive(Clone, Copy)]
struct Learner {
    feedback: Feedback,
    /// Whether it is told the rewards' level, scale and noise.
    told: bool,
    experts: Experts,
    rule: Rule,
    remaining_steps: u32,
}

const USUAL: Learner = Learner {
    feedback: Feedback::Reward(1.0, 0.0),
    told: false,
    experts: Some((1.0, 10)),
    rule: Rule::PosteriorSampling,
    remaining_steps: 0,
};
const DIRECTED: Learner = Learner { rule: Rule::InformationDirected, ..USUAL };
const RESCALED: Learner = Learner { feedback: Feedback::Reward(100.0, 1000.0), ..USUAL };

/// Each one's name, and its doubt about the rewards' level.
const ORACLES: [(&str, f64); 2] =
    [("Thompson sampling with the true prior", 0.0), ("the same, but not told the rewards' level", 1000.0)];
const LEARNERS: [(&str, Learner); 19] = [
    ("rewards' scale given", Learner { told: true, ..USUAL }),
    ("rewards' scale given, no demonstrations", Learner { told: true, experts: None, ..USUAL }),
    ("the defaults", USUAL),
    ("no demonstrations", Learner { experts: None, ..USUAL }),
    ("experts' β is 5", Learner { experts: Some((5.0, 10)), ..USUAL }),
    ("experts' β is 0.2", Learner { experts: Some((0.2, 10)), ..USUAL }),
    ("experts' β is 0.2, 100 choices each", Learner { experts: Some((0.2, 100)), ..USUAL }),
    ("rewards × 100 + 1,000", RESCALED),
    ("rewards × 100 + 1,000, no demonstrations", Learner { experts: None, ..RESCALED }),
    ("yes or no", Learner { feedback: Feedback::Answer, ..USUAL }),
    ("yes or no, no demonstrations", Learner { feedback: Feedback::Answer, experts: None, ..USUAL }),
    ("own choices", Learner { feedback: Feedback::Choice, ..USUAL }),
    ("own choices, no demonstrations", Learner { feedback: Feedback::Choice, experts: None, ..USUAL }),
    ("directed", DIRECTED),
    ("directed, task's length given", Learner { remaining_steps: STEPS as u32, ..DIRECTED }),
    ("directed, rewards' scale given", Learner { told: true, ..DIRECTED }),
    ("directed, experts' β is 0.2", Learner { experts: Some((0.2, 10)), ..DIRECTED }),
    ("directed, no demonstrations", Learner { experts: None, ..DIRECTED }),
    ("directed, yes or no", Learner { feedback: Feedback::Answer, ..DIRECTED }),
];

pub fn run(first_seed: u64, populations: u64, tasks: Tasks) -> Result<Vec<Table>> {
    let seeds: Vec<u64> = (first_seed..first_seed + populations).collect();
    let results = runner::run("populations", &seeds, |&seed| measure(seed, tasks))?;
    let column = |index: usize| results.iter().map(|regrets| regrets[index]).collect::<Vec<_>>();
    let count = tasks.count;
    let title = format!("Regret after {STEPS} steps, on {populations} clustered populations with {count} tasks each");
    let mut table = Table::new(&title, ["learner", "regret", "over that of the true prior"]);
    let names = ORACLES.map(|oracle| oracle.0).into_iter().chain(LEARNERS.map(|learner| learner.0));
    for (index, name) in names.enumerate() {
        let ratio = Estimate::ratio(&column(index), &column(0));
        table.row(name, [Estimate::of(column(index)).to_string(), format!("{ratio:.2}")]);
    }
    Ok(vec![table])
}

/// The mean regret of each oracle, then of each learner, on the same tasks.
fn measure(seed: u64, tasks: Tasks) -> Result<Vec<f64>> {
    let population = Population::new(seed);
    let all = || {
        (0..tasks.count).map(|task| Task {
            population: &population,
            seed: seed << 32 | task,
            same_options: tasks.same_options,
        })
    };
    let mut regrets = Vec::new();
    for (_, level_deviation) in ORACLES {
        regrets.push(all().map(|task| consult(task, Oracle::new(&population, level_deviation))).sum::<Result<f64>>()?);
    }
    let mut priors: Vec<(LinearSpec, Experts, Prior)> = Vec::new();
    for (_, learner) in LEARNERS {
        let Learner { feedback, told, experts, .. } = learner;
        let rewards =
            if matches!(feedback, Feedback::Answer) { LinearRewards::Bernoulli } else { LinearRewards::Gaussian };
        let given = told.then_some(1.0);
        let spec = LinearSpec { rewards, noise: given, scale: given, ..LinearSpec::new(ACTIONS, FEATURES) };
        let known = priors.iter().find(|other| other.0 == spec && other.1 == experts).map(|other| Ok(other.2.clone()));
        let prior = known.unwrap_or_else(|| fit(&population, seed, &spec, experts))?;
        regrets.push(all().map(|task| learn(task, &prior, learner)).sum::<Result<f64>>()?);
        priors.push((spec, experts, prior));
    }
    Ok(regrets.iter().map(|total| total / tasks.count as f64).collect())
}

fn fit(population: &Population, seed: u64, spec: &LinearSpec, experts: Experts) -> Result<Prior> {
    let (model, random) = (Model::linear(spec)?, &mut Pcg64Mcg::seed_from_u64(!seed));
    let expert = |id| experts.map(|(beta, choices)| population.expert(random, id, beta, choices));
    let people: Vec<_> = (0..EXPERTS).filter_map(expert).collect();
    Ok(Prior::fit(&model, &surveys::demos(&model, &people)?, &FitOptions { threads: 1, ..FitOptions::default() })?)
}

fn consult(task: Task, mut oracle: Oracle) -> Result<f64> {
    let random = &mut Pcg64Mcg::seed_from_u64(!task.seed);
    play(task, |offer, utilities, noise| {
        let action = best(offer.utilities(&oracle.draw(random)));
        oracle.update(&offer.values[action * FEATURES..][..FEATURES], utilities[action] + normal(noise));
        Ok(action)
    })
}

fn learn(task: Task, prior: &Prior, Learner { feedback, rule, remaining_steps, .. }: Learner) -> Result<f64> {
    let mut agent = Agent::new(prior, !task.seed, &AgentOptions { rule, remaining_steps, ..Default::default() })?;
    let mut policy = Policy::new(&agent)?;
    play(task, |offer, utilities, noise| {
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
fn play(task: Task, mut step: impl FnMut(&Choice, &[f64], &mut Pcg64Mcg) -> Result<usize>) -> Result<f64> {
    let random = &mut Pcg64Mcg::seed_from_u64(task.seed);
    let (weights, mut noise) = (task.population.person(random), Pcg64Mcg::from_rng(random));
    let mut offer = options(random);
    let regrets = (0..STEPS).map(|time| {
        if time > 0 && !task.same_options {
            offer = options(random);
        }
        let utilities: Vec<f64> = offer.utilities(&weights).collect();
        Ok(utilities[best(utilities.iter().copied())] - utilities[step(&offer, &utilities, &mut noise)?])
    });
    regrets.sum()
}
