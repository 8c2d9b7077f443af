use experior::*;

fn main() -> Result<()> {
    let model = Model::bandit(&BanditSpec::bernoulli(8))?;
    let demos = Demos::read_csv(&model, std::env::args().nth(1).unwrap_or_default())?;
    let mut agent = Agent::new(&Prior::fit(&model, &demos, &FitOptions::default())?, 7, &AgentOptions::default())?;
    let mut policy = Policy::new(&agent)?;
    for pull in 0..200 {
        agent.sample_policy(&mut policy)?;
        let action = policy.act(&Observation::default())?;
        agent.update(&Step { action, reward: (pull % 8 < action).into(), ..Step::default() })?;
        print!("{action}");
    }
    Ok(())
}
