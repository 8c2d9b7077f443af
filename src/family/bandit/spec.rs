//! What a user says about a bandit.

/// A bandit, whose hidden context is a mean reward for each arm.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BanditSpec {
    /// The number of arms.
    pub arms: usize,
    /// The kind of reward, with the reference prior.
    pub rewards: BanditRewards,
}

/// A bandit's rewards and reference prior. Each list is empty, has one value for all arms, or one per arm.
#[derive(Clone, Debug, PartialEq)]
pub enum BanditRewards {
    /// Rewards are 0 or 1. Under the reference prior each mean is Beta(alpha, beta).
    Bernoulli {
        /// Default: 1.
        alphas: Vec<f64>,
        /// Default: 1.
        betas: Vec<f64>,
    },
    /// Rewards are normal around their arm's mean. Under the reference prior each mean is normal.
    Gaussian {
        /// The level of the arms' means. Default: one for all arms, learned from the rewards.
        means: Vec<f64>,
        /// The scale of the arms' means around that. Default: one for all arms, learned from the rewards.
        deviations: Vec<f64>,
        /// A reward's standard deviation around its arm's mean. Default: learned.
        noise: Option<f64>,
    },
}

impl BanditSpec {
    /// Rewards of 0 or 1, with a uniform reference prior.
    pub fn bernoulli(arms: usize) -> Self {
        Self { arms, rewards: BanditRewards::default() }
    }

    /// Normal rewards, whose level, scale and noise are learned.
    pub fn gaussian(arms: usize) -> Self {
        Self { arms, rewards: BanditRewards::Gaussian { means: Vec::new(), deviations: Vec::new(), noise: None } }
    }
}

impl Default for BanditRewards {
    fn default() -> Self {
        Self::Bernoulli { alphas: Vec::new(), betas: Vec::new() }
    }
}
