//! How often the interval holds the true ratio, in seeded simulations that include the stopping
//! rule. `cargo test coverage -- --nocapture` prints the table in docs/measurements.md.

use pgversus::stats::{Confidence, Estimate, Quotient, precise_enough};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, StandardNormal, StudentT};

const TRIALS: usize = 10_000;
const SLICES_PER_SIDE: usize = 4;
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
    /// Something takes this share of the machine for 3 slices out of every 11.
    periodic: f64,
    /// The second side's slices stall with this chance, for this long.
    stall: (f64, f64),
    /// Luck that stays with the second side through all rounds.
    lasting: f64,
}

fn normal(random: &mut Xoshiro256PlusPlus) -> f64 {
    random.sample(StandardNormal)
}

fn trial_covers(
    noise: Noise,
    (most_rounds, precision): (usize, f64),
    random: &mut Xoshiro256PlusPlus,
) -> bool {
    let heavy = StudentT::new(3.0).unwrap();
    let speeds = [1.0, TRUE_RATIO * (noise.lasting * normal(random)).exp()];
    let truth = TRUE_RATIO / (1.0 + noise.stall.0 * noise.stall.1);
    let mut clock: usize = random.random_range(0..11);
    let mut rounds = Vec::new();
    loop {
        let luck = speeds.map(|speed| {
            speed * (noise.per_round * normal(random) + noise.heavy_tailed * heavy.sample(random)).exp()
        });
        let mut totals = [Quotient::default(); 2];
        for _ in 0..SLICES_PER_SIDE {
            for side in if random.random() { [0, 1] } else { [1, 0] } {
                clock += 1;
                let interference = if clock % 11 < 3 { 1.0 - noise.periodic } else { 1.0 };
                let machine = interference / (1.0 + noise.drift * clock as f64);
                totals[side].amount += luck[side] * machine * (noise.normal * normal(random)).exp();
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
        return estimate.interval(confidence).unwrap().contains(truth);
    }
}

/// In percent, for each of `METHODS`.
fn coverage(name: &str, noise: Noise) -> [f64; 4] {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let shares = METHODS.map(|method| {
        let covered = (0..TRIALS).filter(|_| trial_covers(noise, method, &mut random)).count();
        covered as f64 * 100.0 / TRIALS as f64
    });
    println!("{name}: {shares:.1?}");
    shares
}

#[test]
fn the_interval_holds_the_truth_at_least_94_times_in_100() {
    let slight = Noise { normal: 0.01, ..Noise::default() };
    let kinds = [
        ("normal", Noise { normal: 0.03, ..slight }),
        ("heavy-tailed", Noise { heavy_tailed: 0.01, ..slight }),
        ("drift", Noise { normal: 0.02, drift: 0.01, ..slight }),
        ("offset per round", Noise { per_round: 0.015, ..slight }),
        ("periodic interference", Noise { periodic: 0.1, ..slight }),
        ("all five", Noise { heavy_tailed: 0.005, drift: 0.005, per_round: 0.01, periodic: 0.05, ..slight }),
    ];
    let shares = kinds.map(|(name, noise)| coverage(name, noise));
    assert!(shares.as_flattened().iter().all(|share| *share >= 94.0), "{shares:?}");
}

/// The manual names these limits. If one stops failing, the manual is out of date.
#[test]
fn lasting_luck_and_stalls_too_rare_to_meet_are_beyond_it() {
    let base = Noise { normal: 0.03, ..Noise::default() };
    for (name, noise) in [
        ("lasting offset of 0.5 %", Noise { lasting: 0.005, ..base }),
        ("a stall in one round of 25, costing 10 %", Noise { stall: (0.01, 11.0), ..base }),
    ] {
        assert!(coverage(name, noise).iter().any(|share| *share < 90.0));
    }
}
