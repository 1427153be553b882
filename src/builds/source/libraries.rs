//! The optional libraries that people's data and connections need: which of them this machine has, and configure's options for them.

use super::toolchain;
use crate::experiment::Compilation;
use crate::host::child::output_of;
use crate::store::BuildInfo;
use crate::version::Version;
use anyhow::Result;
use std::process::Command;

#[derive(Clone, Copy, PartialEq)]
pub struct Library {
    pub name: &'static str,
    /// The first is the one to follow `--with-`, and configure takes the others for it.
    options: &'static [&'static str],
    /// In a configure that knows the option and can use today's library.
    sign: &'static str,
    /// What configure asks pkg-config for, if it does.
    packages: &'static [&'static str],
    /// A program that builds only with a fit version, and its flags beside pkg-config's.
    probe: (&'static str, &'static [&'static str]),
}

pub const ICU: Library = Library {
    name: "ICU",
    options: &["icu"],
    sign: "with_icu",
    packages: &["icu-uc", "icu-i18n"],
    probe: ("#include <unicode/ucol.h>", &[]),
};

pub const ALL: [Library; 4] = [
    ICU,
    Library {
        name: "lz4",
        options: &["lz4"],
        sign: "with_lz4",
        packages: &["liblz4"],
        probe: ("#include <lz4.h>", &[]),
    },
    Library {
        name: "zstd",
        options: &["zstd"],
        sign: "with_zstd",
        packages: &["libzstd >= 1.4.0"],
        probe: ("#include <zstd.h>", &[]),
    },
    Library {
        name: "OpenSSL",
        options: &["openssl", "ssl"],
        // Releases from before OpenSSL 1.1 look for a function that it no longer has.
        sign: "SSL_new",
        packages: &[],
        probe: (
            "#include <openssl/ssl.h>\n#if OPENSSL_VERSION_NUMBER < 0x10101000L\n#error\n#endif",
            &["-lssl", "-lcrypto"],
        ),
    },
];

impl Library {
    /// Whether these arguments of configure ask for it. None if they leave that open.
    pub fn is_chosen_by(&self, arguments: &[String]) -> Option<bool> {
        arguments.iter().rev().find_map(|argument| {
            let (option, value) = argument.split_once('=').unwrap_or((argument, "yes"));
            let (verb, name) = option.trim_start_matches('-').split_once('-')?;
            (self.options.contains(&name) && verb.starts_with("with"))
                .then_some(verb == "with" && value != "no")
        })
    }

    /// None unless `script`, the text of a configure, knows it.
    pub fn option(&self, is_wanted: bool, script: &str) -> Option<String> {
        let verb = if is_wanted { "with" } else { "without" };
        script.contains(self.sign).then(|| format!("--{verb}-{}", self.options[0]))
    }

    fn is_here(&self, compilation: &Compilation) -> Result<bool> {
        let variable = |name| toolchain::variable(compilation, name);
        let mut pkg_config = Command::new("pkg-config");
        pkg_config.args(["--cflags", "--libs"]).args(self.packages);
        pkg_config.envs(variable("PKG_CONFIG_PATH").map(|path| ("PKG_CONFIG_PATH", path)));
        let flags = if self.packages.is_empty() { Ok(String::new()) } else { output_of(&mut pkg_config) };
        let Ok(flags) = flags else { return Ok(false) };

        let (folder, (head, libraries)) = (tempfile::tempdir()?, self.probe);
        std::fs::write(folder.path().join("probe.c"), format!("{head}\nint main(void) {{ return 0; }}\n"))?;
        let flags = [variable("CPPFLAGS"), variable("LDFLAGS"), Some(flags)];
        let mut compiler = toolchain::compiler(compilation);
        compiler
            .arg("probe.c")
            .args(flags.iter().flatten().flat_map(|it| it.split_whitespace()))
            .args(libraries);
        Ok(output_of(compiler.current_dir(folder.path())).is_ok())
    }
}

/// Those that are left to us, and that the compiler can use.
pub fn find(compilation: &Compilation) -> Result<Vec<Library>> {
    let mut found = Vec::new();
    for library in ALL {
        if library.is_chosen_by(&compilation.configure).is_none() && library.is_here(compilation)? {
            found.push(library);
        }
    }
    Ok(found)
}

/// All that [`find`] could ever have returned.
pub fn combinations() -> impl Iterator<Item = Vec<Library>> {
    (0..1 << ALL.len())
        .map(|bits| (0..ALL.len()).filter(|bit| bits >> bit & 1 == 1).map(|bit| ALL[bit]).collect())
}

impl BuildInfo {
    /// The optional ones that it was configured with. None if it does not say, as after Meson.
    pub fn libraries(&self) -> Option<Vec<&'static str>> {
        let arguments = shlex::split(self.configure.as_ref()?).filter(|words| !words.is_empty())?;
        let has_icu = self.version.parse().is_ok_and(Version::configures_icu_by_default);
        let has = |it: &&Library| it.is_chosen_by(&arguments).unwrap_or(has_icu && **it == ICU);
        Some(ALL.iter().filter(has).map(|library| library.name).collect())
    }
}
