//! `doctor` on the real machine. Its rules are tested beside them.

use crate::sandbox::{Done, Sandbox, number};

#[test]
fn a_home_in_memory_and_missing_tools_are_found_out_without_a_download() {
    let (sandbox, memory) = (Sandbox::without_builds(), tempfile::tempdir_in("/dev/shm").unwrap());
    let disk = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let is_fine = |home: &std::path::Path, name: &str| {
        let mut command = sandbox.command("doctor --no-noise --json");
        command.env("PGVERSUS_HOME", home).env("PATH", "/nowhere");
        if home == memory.path() {
            command.env("PGVERSUS_EPOLL", "1");
        }
        let report = Done::from(command.output().unwrap()).expect_code(0).json();
        assert!(report["noise"].is_null() && !home.join("builds").exists());
        report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap()["fine"]
            == true
    };
    assert!(is_fine(disk.path(), "cold-reads"));
    let ring: std::io::Result<io_uring::IoUring> =
        io_uring::IoUring::builder().setup_single_issuer().setup_defer_taskrun().build(2);
    assert_eq!(is_fine(disk.path(), "io-uring"), ring.is_ok());
    assert!(
        ["cold-reads", "build-tools", "io-uring", "perf"].iter().all(|name| !is_fine(memory.path(), name))
    );
}

#[test]
#[ignore = "slow"]
fn slow_the_noise_is_measured_and_not_stored() {
    let sandbox = Sandbox::new();
    let noise = sandbox.run("doctor --budget 12s --json").expect_code(0).json()["noise"].take();
    assert!(number(&noise["rounds"]) >= 2.0 && number(&noise["between_starts"]) > 0.0, "{noise}");
    assert!(sandbox.run("list").stdout.contains("No runs") && sandbox.scratch_folders() == 0);
}
