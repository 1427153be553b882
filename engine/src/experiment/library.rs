//! The optional libraries that people's data and connections need, and configure's options for them.

#[derive(Clone, Copy, PartialEq)]
pub struct Library {
    pub name: &'static str,
    /// The first is the one to follow `--with-`, and configure takes the others for it.
    options: &'static [&'static str],
    /// In a configure that knows the option and can use today's library.
    sign: &'static str,
    /// What configure asks pkg-config for, if it does.
    pub packages: &'static [&'static str],
    /// A program that builds only with a fit version, and its flags beside pkg-config's.
    pub probe: (&'static str, &'static [&'static str]),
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
}
