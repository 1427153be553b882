//! Builds from source. The default tests use a stand-in for the source, which installs a ready-made build;
//! the ignored ones compile PostgreSQL.

use crate::debian;
use crate::sandbox::{BRIEFLY, Done, Sandbox, finding, number, require, shared_home};
use crate::search::QUICKLY;
use pgversus::builds::Cache;
use pgversus::host::{disk, home::Home};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

/// About a quarter of what select-only takes.
const SPINS: u32 = 3300;

pub fn shell(sandbox: &Sandbox, script: &str) -> String {
    let mut command = Command::new("sh");
    for role in ["AUTHOR", "COMMITTER"] {
        command
            .env(format!("GIT_{role}_NAME"), "test")
            .env(format!("GIT_{role}_EMAIL"), "test@example.invalid");
    }
    let output =
        command.args(["-ec", script]).current_dir(sandbox.path("")).env("HOME", sandbox.path("")).output();
    Done::from(output.unwrap()).expect_code(0).stdout
}

/// Serves the sandbox's folder `mirror` on loopback, until the tests end.
fn start_mirror(sandbox: &Sandbox) -> String {
    let (listener, root) = (TcpListener::bind("127.0.0.1:0").unwrap(), sandbox.path("mirror"));
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let request = Vec::from_iter(
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()),
            );
            let path = root.join(&request[0].split(' ').nth(1).unwrap()[1..]);
            let (status, body) = match fs::read(if path.is_dir() { path.join("index.html") } else { path }) {
                Ok(body) => (200, body),
                Err(_) => (404, Vec::new()),
            };
            let head =
                format!("HTTP/1.1 {status} \r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            let _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    url
}

fn publish(sandbox: &Sandbox, release: &str, tarball: &[u8]) {
    let name = format!("postgresql-{release}.tar.bz2");
    fs::create_dir_all(sandbox.path(&format!("mirror/v{release}"))).unwrap();
    sandbox.write(&format!("mirror/v{release}/{name}"), tarball);
    sandbox.write(
        &format!("mirror/v{release}/{name}.sha256"),
        format!("{}  {name}\n", disk::sha256(tarball).unwrap()),
    );
}

fn run_with(sandbox: &Sandbox, mirror: &str, line: &str) -> Done {
    sandbox.command(line).env("PGVERSUS_MIRROR", mirror).env("NO_PROXY", "127.0.0.1").output().unwrap().into()
}

/// In `folder`. Each step of a build of it leaves a line in the file `steps`.
pub fn write_stand_in(sandbox: &Sandbox, folder: &str) {
    let ready = Cache::open(&Home::at(&shared_home())).unwrap().obtain(&["18".parse().unwrap()]).unwrap();
    let (bin, steps) = (ready[0].info.path.join("bin"), sandbox.path("steps"));
    let (bin, steps) = (bin.display(), steps.display());
    fs::create_dir_all(sandbox.path(&format!("{folder}/contrib"))).unwrap();
    sandbox.write(
        &format!("{folder}/configure"),
        format!(
            "#!/bin/sh\nPACKAGE_VERSION='18.1'\nprefix=${{1#--prefix=}}\necho \"$(cat mark) $*\" >> {steps}\n\
             case \"$*\" in *--with-nothing*) echo 'configure: error: nothing is missing'; exit 1;; esac\n\
             printf 'all:\\ninstall:\\n\\tmkdir -p $(DESTDIR)%s\\n\\tln -s {bin} $(DESTDIR)%s/bin\\n' \"$prefix\" \"$prefix\" > Makefile\n"
        ),
    );
    sandbox
        .write(&format!("{folder}/contrib/Makefile"), format!("all:\ninstall:\n\techo contrib >> {steps}\n"));
    shell(sandbox, &format!("chmod +x {folder}/configure; echo first > {folder}/mark"));
}

pub fn take_steps(sandbox: &Sandbox) -> Vec<String> {
    let steps = fs::read_to_string(sandbox.path("steps")).unwrap_or_default();
    sandbox.write("steps", "");
    steps.lines().map(str::to_owned).collect()
}

#[test]
fn a_tarball_is_verified_built_once_for_each_set_of_flags_and_removed() {
    let sandbox = Sandbox::without_builds();
    write_stand_in(&sandbox, "postgresql-18.10");
    let mut tarball = tar::Builder::new(bzip2::write::BzEncoder::new(Vec::new(), Default::default()));
    tarball.append_dir_all("postgresql-18.10", sandbox.path("postgresql-18.10")).unwrap();
    let tarball = tarball.into_inner().unwrap().finish().unwrap();
    publish(&sandbox, "18.10", &tarball);
    publish(&sandbox, "18.9", &tarball);
    sandbox.write("mirror/v18.9/postgresql-18.9.tar.bz2", &tarball[1..]);
    sandbox.write("mirror/index.html", r#"<a href="v18.10/">v18.10/</a> v18.9/ v18rc1/ v19.0/"#);
    let mirror = start_mirror(&sandbox);
    let install = |side: &str| run_with(&sandbox, &mirror, &format!("builds install \"{side}\""));

    assert!(install("src:18.9").expect_code(4).stderr.contains("does not match its checksum"));
    assert!(install("src:18.8").expect_code(2).stderr.contains("the mirror has no v18.8/"));
    assert_eq!(take_steps(&sandbox), [""; 0]);
    install("src:18").expect_code(0);
    assert!(
        matches!(&take_steps(&sandbox)[..], [configure, contrib] if configure.contains("CFLAGS=-O2") && contrib == "contrib")
    );
    install("src:18.10 --configure='--with-llvm --with-lz4' --cflags='-O3 -g'").expect_code(0);
    assert!(take_steps(&sandbox)[0].ends_with("CFLAGS=-O2 -O3 -g --with-llvm --with-lz4"));
    assert!(
        install("src:18.10 --configure=--with-nothing")
            .expect_code(2)
            .stderr
            .contains("error: nothing is missing")
    );
    take_steps(&sandbox);

    let closed = format!("http://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let report = run_with(&sandbox, &closed, &format!("compare --json src:18 src:18.10 -s 1 {BRIEFLY}"))
        .expect_code(0)
        .json();
    assert_eq!((&report["sides"][0]["source"], take_steps(&sandbox).len()), (&"src:18.10".into(), 0));
    let listed = sandbox.run("builds --json").json();
    assert_eq!(listed["builds"].as_array().unwrap().len(), 2);
    let left =
        sandbox.run(&format!("builds remove {} --json", listed["builds"][0]["id"])).expect_code(0).json();
    assert_eq!(left["builds"], serde_json::json!([listed["builds"][1]]));
}

#[test]
fn a_build_gets_the_libraries_that_are_here_and_a_resumed_run_keeps_its_own() {
    let sandbox = Sandbox::without_builds();
    write_stand_in(&sandbox, "repo");
    // Headers and empty libraries of our own hide the machine's. The first commit knows ICU alone.
    shell(
        &sandbox,
        r#"mkdir -p here/unicode here/openssl; cd here; touch unicode/ucol.h lz4.h zstd.h icu-uc icu-i18n
           echo '#define OPENSSL_VERSION_NUMBER 0x30000000L' > openssl/ssl.h; echo '!<arch>' | tee libssl.a > libcrypto.a
           printf '#!/bin/sh\ntest -e "${0%%/*}/${3%%%% *}"\n' > pkg-config; chmod +x pkg-config
           cd ../repo; echo '# with_icu' >> configure; git init -qb main; git add .; git commit -qm 1
           echo '# with_lz4 with_zstd SSL_new' >> configure; git commit -qam 2"#,
    );
    let here = sandbox.path("here").display().to_string();
    let options = |line: &str| {
        let mut command = sandbox.command(line);
        command.env("PATH", format!("{here}:{}", std::env::var("PATH").unwrap()));
        command.env("CPPFLAGS", format!("-I{here}")).env("LDFLAGS", format!("-L{here}"));
        Done::from(command.output().unwrap()).expect_code(0);
        let steps = take_steps(&sandbox).join(" ");
        let is_optional = |word: &&str| {
            word.starts_with("--with") && !word.ends_with("readline") && !word.ends_with("zlib")
        };
        Vec::from_iter(steps.split(' ').filter(is_optional)).join(" ")
    };
    let install = |side: &str| options(&format!("builds install \"git:repo#{side}\""));

    assert_eq!(install("main~1"), "--with-icu");
    sandbox.write("one.sql", "SELECT 1");
    assert_eq!(
        options(&format!("compare git:repo#main -f one.sql {BRIEFLY}")),
        "--with-icu --without-lz4 --without-zstd --with-openssl"
    );
    shell(&sandbox, "cd here; touch liblz4 libzstd");
    assert_eq!(options("resume last --rounds 2"), "");
    assert_eq!([install("main"), install("main")], ["--with-icu --with-lz4 --with-zstd --with-openssl", ""]);
    assert_eq!(
        install("main --configure='--without-icu --with-ssl=no'"),
        "--with-lz4 --with-zstd --without-icu --with-ssl=no"
    );
    shell(&sandbox, "cd here; echo '#error' > lz4.h; sed -i s/0x3/0x1/ openssl/ssl.h");
    assert_eq!(install("main"), "--with-icu --without-lz4 --with-zstd --without-openssl");
}

#[test]
fn a_commit_is_built_once_and_its_repository_is_only_read() {
    let sandbox = Sandbox::without_builds();
    write_stand_in(&sandbox, "repo");
    let commits = "cd repo; git init -qb main; git add .; git commit -qm 1; git tag v1; echo second > mark; git commit -qam 2";
    shell(&sandbox, &format!("{commits}; echo uncommitted > mark; touch configure"));
    let state = || shell(&sandbox, "find repo -type f -printf '%p %T@ %s\\n' | sort");
    let (before, remote) = (state(), format!("git:file://{}", sandbox.path("repo").display()));
    let built = |sides: &str| {
        let done = sandbox.run(&format!("builds install {sides}")).expect_code(0);
        let marks =
            take_steps(&sandbox).into_iter().filter_map(|step| Some(step.split_once(' ')?.0.to_owned()));
        (Vec::from_iter(marks), done.stderr.contains("uncommitted changes"))
    };

    assert_eq!(built(&format!("'{remote}#main~1'")), (vec!["first".into()], false));
    assert_eq!(built("'git:repo#v1' 'git:repo#main'"), (vec!["second".into()], true));
    assert_eq!(built(&format!("'{remote}#main' '{remote}#v1'")), (vec![], false));
    sandbox.refuses("'git:repo#mian'", &["cannot find mian in", "no such branch"]);
    assert_eq!(state(), before);
}

#[test]
#[ignore = "slow"]
fn slow_bisecting_commits_configures_once_skips_what_does_not_build_and_only_reads_the_repository() {
    let sandbox = Sandbox::new();
    write_stand_in(&sandbox, "repo");
    // A build's postgres hands its commit's `pause` to the real one.
    let real = Cache::open(&Home::at(&shared_home())).unwrap().obtain(&["18".parse().unwrap()]).unwrap();
    let bin = real[0].info.path.join("bin").display().to_string();
    sandbox.write(
        "repo/contrib/Makefile",
        format!(
            "all:\n\ttest `cat ../pause` != broken\ninstall:\n\tcd `find $(DESTDIR) -name bin`/.. && rm bin && mkdir bin && ln -s {bin}/* bin && \
             rm bin/postgres && printf '#!/bin/sh\\nexec {bin}/postgres \"$$@\" -c a.pause=%s\\n' `cat $(CURDIR)/../pause` > bin/postgres && chmod +x bin/postgres\n"
        ),
    );
    let commits = "cd repo; git init -qb main; n=0
        for pause in 2 2 2 broken 2 8 8; do n=$((n + 1)); echo $pause > pause; echo $n > n; git add .; git commit -qm \"number $n\"; git tag c$n; done";
    shell(&sandbox, commits);
    sandbox.write("q.sql", "SELECT pg_sleep(current_setting('a.pause')::float / 1000)");
    let state = || shell(&sandbox, "find repo -type f -printf '%p %T@ %s\\n' | sort");
    let before = state();

    let done = sandbox.run(&format!("bisect --git repo c1 main -f q.sql {QUICKLY} --json")).expect_code(0);
    let ids = shell(&sandbox, "cd repo; git rev-parse c5 c6");
    assert_eq!(
        Vec::from_iter(ids.lines()),
        ["last_before", "first_after"].map(|key| done.json()["bisect"][key].as_str().unwrap().to_owned())
    );
    assert!(
        done.stderr.contains("Skipping ") && sandbox.run("report").stdout.contains("(\"number 6\")"),
        "{}",
        done.stderr
    );
    assert_eq!((take_steps(&sandbox).len(), state(), sandbox.scratch_folders()), (1, before, 0));
    assert!(sandbox.run("bisect --git repo main c1").expect_code(2).stderr.contains("c1 comes before main"));
}

#[test]
fn missing_build_tools_are_named_before_anything_is_fetched() {
    let sandbox = Sandbox::without_builds();
    let done: Done =
        sandbox.command("compare src:17.2").env("PATH", "/nowhere").env_remove("CC").output().unwrap().into();
    assert!(done.expect_code(2).stderr.contains(
        "needs cc and make, which cannot be found\nhint: on Debian or Ubuntu, apt-get install gcc make"
    ));
    sandbox.refuses("'17 --cflags=-O3'", &["for builds from source"]);
}

#[test]
#[ignore = "compiles PostgreSQL twice"]
fn two_commits_of_postgresql_compare_end_to_end() {
    let sandbox = Sandbox::without_builds();
    let plant = r"sed -i 's/^\tPG_RETURN_INT32(MyProcPid);/\tpg_usleep(1000);\n&/' src/backend/utils/adt/pgstatfuncs.c";
    shell(
        &sandbox,
        &format!(
            "mkdir pg; cd pg; tar xf {} --strip-components=1; git init -qb main; git add -f .; git commit -qm release
             git checkout -qb patch; {plant}; git commit -qam nap",
            debian::source("postgresql-15").display()
        ),
    );
    sandbox.write("setup.sql", "CREATE EXTENSION hstore");
    sandbox.write("q.sql", "SELECT pg_backend_pid(), 'a=>1'::hstore");

    let report = sandbox.compare("'git:pg#main' 'git:pg#patch' --setup setup.sql -f q.sql --budget 20s");
    assert!(
        report["results"][0]["verdict"] == "slower" && number(&report["results"][0]["high"]) < 0.3,
        "{report}"
    );
    assert_eq!([finding(&report, "compiler-differs"), finding(&report, "debug-build")], [None, None]);
    assert_eq!(shell(&sandbox, "cd pg; git status --porcelain --ignored"), "");
}

#[test]
#[ignore = "compiles PostgreSQL"]
fn a_slowdown_of_a_fifth_is_found_among_16_commits_of_postgresql() {
    let sandbox = Sandbox::without_builds();
    let file = "src/backend/executor/execMain.c";
    let plant = format!(
        r"sed -i 's/^\testate = CreateExecutorState();/\t{{ volatile int spin = 0; while (spin < {SPINS}) spin++; }}\n&/' {file}"
    );
    shell(
        &sandbox,
        &format!(
            "mkdir pg; cd pg; tar xf {} --strip-components=1; git init -qb main; git add -f .; git commit -qm release; git tag old
             for n in $(seq 16); do
               echo \"/* $n */\" >> src/backend/tcop/pquery.c
               case $n in 8) echo broken >> {file};; 9) sed -i '$d' {file};; 11) {plant};; esac
               git commit -qam \"number $n\"
             done",
            debian::source("postgresql-15").display()
        ),
    );
    let done = sandbox.run("bisect --git pg old main --json").expect_code(0);
    eprintln!("{}{}", done.stderr, sandbox.run("report").stdout);
    assert_eq!(done.json()["bisect"]["first_after"], shell(&sandbox, "cd pg; git rev-parse main~5").trim());
    assert_eq!(
        (done.stderr.matches("from scratch").count(), done.stderr.matches("Skipping").count()),
        (1, 1)
    );
}

#[test]
#[ignore = "compiles PostgreSQL"]
fn a_release_of_postgresql_is_built_from_a_mirror_with_its_flags() {
    let (sandbox, tarball) = (Sandbox::without_builds(), debian::source("postgresql-15"));
    let name = tarball.to_string_lossy().into_owned();
    let release = name.rsplit('_').next().unwrap().trim_end_matches(".orig.tar.bz2");
    publish(&sandbox, release, &fs::read(&tarball).unwrap());
    sandbox.write("q.sql", require("current_setting('block_size') = '16384'"));
    let mirror = start_mirror(&sandbox);

    let misspelt = run_with(&sandbox, &mirror, &format!("compare 'src:{release} --configure=--with-lvm'"));
    assert!(misspelt.expect_code(2).stderr.contains("unrecognized options: --with-lvm"));
    let line = format!(
        "compare --json 'src:{release} --configure=--with-blocksize=16 --cflags=-O0' -f q.sql {BRIEFLY}"
    );
    let report = run_with(&sandbox, &mirror, &line).expect_code(0).json();
    assert!(finding(&report, "debug-build").unwrap().contains("no optimisation"));
}
