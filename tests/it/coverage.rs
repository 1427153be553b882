//! How often the interval holds the true ratio, in seeded simulations that include the stopping
//! rule. `cargo test --test it coverage -- --ignored --nocapture` prints the table in docs/measurements.md.

use pgversus::stats::{Confidence, Estimate, Quotient, precise_enough};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, StandardNormal, StudentT};

const TRIALS: usize = 10_000;
/// As in a sliced round of a fast workload.
const SLICES_PER_SIDE: usize = 50;
const TRUE_RATIO: f64 = 0.97;

/// The most rounds that the budget allows, and the precision. They make runs that never stop early,
/// that stop near their last round, and that stop as soon as they may: the hardest case.
const METHODS: [(usize, f64); 4] = [(6, 0.0), (12, 0.02), (40, 0.01), (40, 0.025)];

/// All sizes are relative to a slice's work or length.
#[derive(Clone, Copy, Default)]
struct Noise {
    normal: f64,
    /// Student's t with 3 degrees of freedom, for each side in each round.
    heavy_tailed: f64,
    /// The machine slows by this much with every slice.
    drift: f64,
    per_round: f64,
    /// Something takes this share of the machine for so many slices, once in so many.
    periodic: (f64, usize, usize),
    /// The second side's slices stall with this chance, for this long.
    stall: (f64, f64),
    /// Luck that stays with the second side through all rounds.
    lasting: f64,
    /// For each side in each round, if not the usual number.
    slices: Option<usize>,
}

fn normal(random: &mut Xoshiro256PlusPlus) -> f64 {
    random.sample(StandardNormal)
}

/// None if stalls were planted and the run met none, so that no interval could know of them.
fn trial_covers(
    noise: Noise,
    (most_rounds, precision): (usize, f64),
    random: &mut Xoshiro256PlusPlus,
) -> Option<bool> {
    let heavy = StudentT::new(3.0).unwrap();
    let speeds = [1.0, TRUE_RATIO * (noise.lasting * normal(random)).exp()];
    let truth = TRUE_RATIO / (1.0 + noise.stall.0 * noise.stall.1);
    let (share_taken, burst, period) = (noise.periodic.0, noise.periodic.1, noise.periodic.2.max(1));
    let mut clock = random.random_range(0..period);
    let mut rounds = Vec::new();
    loop {
        let luck = speeds.map(|speed| {
            speed * (noise.per_round * normal(random) + noise.heavy_tailed * heavy.sample(random)).exp()
        });
        let mut totals = [Quotient::default(); 2];
        for _ in 0..noise.slices.unwrap_or(SLICES_PER_SIDE) {
            for side in if random.random() { [0, 1] } else { [1, 0] } {
                clock += 1;
                let interference = if clock % period < burst { 1.0 - share_taken } else { 1.0 };
                let machine = interference / (1.0 + noise.drift * clock as f64);
                totals[side].amount += luck[side] * machine * (1.0 + noise.normal * normal(random));
                totals[side].per +=
                    if side == 1 && random.random_bool(noise.stall.0) { 1.0 + noise.stall.1 } else { 1.0 };
            }
        }
        rounds.push((totals[0], totals[1]));
        let estimate = Estimate::of_totals(&rounds).unwrap();
        // In the order of the real loop: a spent budget comes before an early stop.
        let confidence = match rounds.len() == most_rounds {
            true => Confidence::Plain,
            false if precise_enough(estimate, precision) => Confidence::AfterEarlyStop,
            false => continue,
        };
        let is_blind = noise.stall.0 > 0.0 && rounds.iter().all(|(baseline, side)| side.per == baseline.per);
        return (!is_blind).then(|| estimate.interval(confidence).unwrap().contains(truth));
    }
}

/// In percent, for each of `METHODS`.
fn coverage(name: &str, noise: Noise, trials: usize) -> [f64; 4] {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let judged = METHODS
        .map(|method| Vec::from_iter((0..trials).filter_map(|_| trial_covers(noise, method, &mut random))));
    let percent = |part: usize, all: usize| part as f64 * 100.0 / all as f64;
    let shares =
        judged.each_ref().map(|runs| percent(runs.iter().filter(|covers| **covers).count(), runs.len()));
    println!("{name}: {shares:.1?} of {:.1?}", judged.map(|runs| percent(runs.len(), trials)));
    shares
}

/// Enough to notice an interval that is a fifth too narrow.
#[test]
fn the_interval_holds_the_truth_in_a_small_sample() {
    require_coverage(500, 91.5);
}

#[test]
#[ignore = "slow: 240,000 simulated runs"]
fn slow_the_interval_holds_the_truth_at_least_94_times_in_100() {
    require_coverage(TRIALS, 94.0);
}

fn require_coverage(trials: usize, least_percent: f64) {
    let slight = Noise { normal: 0.035, ..Noise::default() };
    let kinds = [
        ("normal", Noise { normal: 0.1, ..slight }),
        ("heavy-tailed", Noise { heavy_tailed: 0.01, ..slight }),
        ("drift", Noise { normal: 0.07, drift: 0.001, ..slight }),
        ("offset per round", Noise { per_round: 0.015, ..slight }),
        ("periodic interference", Noise { periodic: (0.4, 3, 11), ..slight }),
        (
            "all five",
            Noise { heavy_tailed: 0.005, drift: 0.0005, per_round: 0.01, periodic: (0.2, 3, 11), ..slight },
        ),
    ];
    let shares = kinds.map(|(name, noise)| coverage(name, noise, trials));
    assert!(shares.as_flattened().iter().all(|share| *share >= least_percent), "{shares:?}");
}

/// Each costs a tenth of the time.
fn require_coverage_with_stalls(trials: usize, least_percent: f64) {
    for rounds_apart in [25.0, 8.0, 2.0] {
        let slices_apart = rounds_apart * SLICES_PER_SIDE as f64;
        let noise =
            Noise { normal: 0.1, stall: (1.0 / slices_apart, slices_apart / 9.0), ..Noise::default() };
        let shares = coverage(&format!("a stall in one round of {rounds_apart}"), noise, trials);
        assert!(shares.iter().all(|share| *share >= least_percent), "{shares:?}");
    }
}

#[test]
fn the_interval_holds_the_truth_once_a_run_has_met_a_stall() {
    require_coverage_with_stalls(300, 90.0);
}

#[test]
#[ignore = "slow: 120,000 simulated runs"]
fn slow_the_interval_holds_the_truth_once_a_run_has_met_a_stall() {
    require_coverage_with_stalls(TRIALS, 93.0);
}

/// The manual names these limits. If one stops failing, the manual is out of date.
#[test]
#[ignore = "slow: 80,000 simulated runs"]
fn slow_lasting_luck_and_coarse_rounds_are_beyond_it() {
    let base = Noise { normal: 0.1, ..Noise::default() };
    // Each round then has one of a few outcomes, and six rounds can look alike by chance.
    let coarse = Noise { normal: 0.01, periodic: (0.1, 3, 11), slices: Some(4), ..Noise::default() };
    for (name, noise) in [
        ("lasting offset of 0.5 %", Noise { lasting: 0.005, ..base }),
        ("periodic interference, with 4 slices a round", coarse),
    ] {
        assert!(coverage(name, noise, TRIALS).iter().any(|share| *share < 94.0), "{name}");
    }
}
