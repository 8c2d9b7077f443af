use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::data::Observations;

const CLEAN: &str = "episode,obs_0,obs_1,action\n7,0.5,-1.25,2\n7,1,2,\n9,3,4000,0\n";

fn shape(observations: Observations) -> Shape {
    Shape { observations, actions: 3, continuous_action_len: 0, horizon: None, context_len: 0 }
}

fn read(text: impl AsRef<[u8]>) -> Result<Demonstrations> {
    Demonstrations::parse_csv(shape(Observations::Vector(2)), text.as_ref())
}

/// Each episode's count, and its rows' observations and actions.
fn contents(demos: Result<Demonstrations>) -> String {
    let demos = demos.unwrap();
    let rows = |episode: crate::data::Episode| {
        let steps: Vec<_> = episode.decisions().map(|step| (step.observation.values, step.action)).collect();
        let last = episode.next_observation(episode.len() - 1).map(|last| last.values);
        format!("{} × {steps:?} {last:?}; ", episode.count())
    };
    demos.episodes().map(rows).collect()
}

#[test]
fn a_clean_file_gives_its_episodes() {
    assert_eq!(contents(read(CLEAN)), "1 × [([3.0, 4000.0], 0)] None; 1 × [([0.5, -1.25], 2)] Some([1.0, 2.0]); ");
}

#[test]
fn files_as_people_save_them_give_the_same() {
    let texts = [
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , "),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace("0.5", "\"0,5\"").replace("-1.25", "\"−1,25\""),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n,,,\n"),
        CLEAN.replace('\n', ",note\n"),
        CLEAN.replace("obs_", "Obs ").replace("action", "ACTION"),
        CLEAN.replace(",2\n", ",2.0\n").trim_end().to_owned(),
        format!("\u{feff}{CLEAN}"),
        format!("Logs of each action, March\n\n{CLEAN}"),
        "action,episode,obs_1,obs_0\n2,first,-1.25,0.5\n0,\"b, c\",4e3,3\n,first,2,1\n".to_owned(),
    ];
    let wide: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in texts.map(String::into_bytes).into_iter().chain([wide]) {
        assert_eq!(contents(read(&bytes)), contents(read(CLEAN)), "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn faults_and_doubts_name_the_line_and_the_cause() {
    for (text, expected) in [
        ("", "no header"),
        ("obs_0,action\n", "line 1: the header has no column `obs_1`"),
        ("obs_0,obs_1,obs_2,action\n", "line 1: the header has a column `obs_2`"),
        ("obs_0,obs_1,action,Action\n", "line 1: two columns are named `action`"),
        ("obs_0,obs_1,action\n\n1,2,3\n", "line 3: action is 3"),
        ("obs_0,obs_1,action\n1,2,0.5\n", "line 2: column `action`: `0.5` is not an action's index"),
        ("obs_0,obs_1,action\n1,NaN,0\n", "line 2: observation[1] is NaN"),
        ("obs_0,obs_1,action\n1,,0\n", "line 2: column `obs_1`: the cell is empty"),
        ("obs_0,obs_1,action\n1,2,\n", "line 2: the action is missing"),
        ("obs_0,obs_1,action\n1,5,2,0\n", "line 2: the row has 4 cells"),
        ("obs_0,obs_1,action\n1,\"2,0\n1,2,0\n", "line 2: a quote is opened"),
        ("obs_0;obs_1;action\n1,234;2;0\n", "line 2: in `1,234`, `,` could mark decimals or thousands"),
        ("obs_0;obs_1;action\n1,5;2;0\n1.5;2;0\n", "line 3: column `obs_0`: `1.5` has `.` as its decimal mark"),
        (
            "episode,obs_0,obs_1,action\nAl,1,2,0\nAL,1,2,0\n",
            "line 3: episodes `Al` and `AL` differ only in letter case",
        ),
        ("obs_0,obs_1,action,mask_0,mask_1,mask_2\n1,2,1,yes,no,1\n", "line 2: action 1 is not allowed"),
    ] {
        let error = read(text).err().unwrap();
        assert!(error.kind() == ErrorKind::InvalidData && error.message().starts_with(expected), "{error}");
    }
}

#[test]
fn an_option_with_empty_features_was_not_on_offer() {
    let text = "obs_0,obs_1,obs_2,action\n1,,3,2\n";
    let demos = Demonstrations::parse_csv(shape(Observations::Features(1)), text.as_bytes()).unwrap();
    assert_eq!(demos.episode(0).decision(0).observation.mask, [1, 0, 1]);
}

/// `FUZZ_FACTOR` multiplies the number of cases.
fn seeded() -> ProptestConfig {
    let factor: u32 = std::env::var("FUZZ_FACTOR").map_or(1, |factor| factor.parse().unwrap());
    let cases = 1000 * factor;
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

fn scrap() -> impl Strategy<Value = Vec<u8>> {
    let words = ["\"", ",", ";", "\t", "\n", "\r", "action", "state", "mask_0", "1e999", "-", ".", "\u{a0}", "\0end\0"];
    prop_oneof![prop::sample::select(words.to_vec()).prop_map(Vec::from), prop::collection::vec(any::<u8>(), 0..3)]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_files_are_refused_or_give_valid_steps(edits in prop::collection::vec((0..100_usize, 0..4_usize, scrap()), 1..6)) {
        let mut bytes = CLEAN.as_bytes().to_vec();
        for (position, removed, inserted) in edits {
            let start = position % (bytes.len() + 1);
            bytes.splice(start..bytes.len().min(start + removed), inserted);
        }
        match read(&bytes) {
            Ok(demos) => for step in demos.episodes().flat_map(|episode| episode.decisions()) {
                prop_assert!(demos.shape.check_action(&step.observation, step.action, &[]).is_ok());
            },
            Err(error) => prop_assert_eq!(error.kind(), ErrorKind::InvalidData),
        }
    }

    #[test]
    fn any_numbers_come_back_exactly(values in [-1e90..1e90_f64, -1.0..1.0], separator in "[;\t]", mark in "[.,]") {
        let row = format!("{:e};{:.20};1", values[0], values[1]).replace('.', &mark);
        let demos = read(format!("obs_0;obs_1;action\n{row}\n").replace(';', &separator)).unwrap();
        let found = demos.episode(0).decision(0).observation.values;
        prop_assert!(found[0] == values[0] && (found[1] - values[1]).abs() < 1e-19);
    }
}
