//! libpq's service file and password file.

use super::Conninfo;
use super::parse::KEYWORDS;
use super::password::Password;
use crate::{bad_input, progress};
use anyhow::{Context, Result};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const LARGEST_FILE: u64 = 16 << 20;
/// Where libpq looks if it is Debian's, from PGDG's RPMs, of most other packages, or built from source.
const SYSTEM_FOLDERS: [&str; 4] =
    ["/etc/postgresql-common", "/etc/sysconfig/pgsql", "/etc", "/usr/local/pgsql/etc"];

pub fn home_file(name: &str) -> Option<PathBuf> {
    Some(dirs::home_dir()?.join(name))
}

/// None if there is no such file.
fn read(path: &Path) -> Result<Option<String>> {
    let unreadable = |error| bad_input!("cannot read {}: {error}", path.display());
    match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(unreadable(error)),
        Ok(found) if found.len() > LARGEST_FILE => Err(bad_input!("{} is over 16 MiB", path.display())),
        Ok(found) if !found.is_file() => Ok(None),
        Ok(_) => {
            let bytes = std::fs::read(path).map_err(unreadable)?;
            Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n")))
        }
    }
}

/// The user's own file is searched first, and then the system's.
pub(super) fn service(name: &str) -> Result<Conninfo> {
    let own = std::env::var_os("PGSERVICEFILE").map(PathBuf::from).or_else(|| home_file(".pg_service.conf"));
    let folders =
        std::env::var("PGSYSCONFDIR").map_or(SYSTEM_FOLDERS.map(String::from).into(), |one| vec![one]);
    let system = folders.iter().map(|folder| Path::new(folder).join("pg_service.conf"));
    let paths: Vec<PathBuf> = own.into_iter().chain(system).collect();
    for path in &paths {
        if let Some(found) = read(path)?.map(|text| section(&text, name, path)).transpose()?.flatten() {
            return Ok(found);
        }
    }
    let paths: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
    Err(bad_input!("there is no service [{name}] in {}", crate::words::list(&paths, "or")))
}

fn section(text: &str, name: &str, path: &Path) -> Result<Option<Conninfo>> {
    let mut lines = (1..).zip(text.lines().map(str::trim));
    let title = |line: &str| Some(line.strip_prefix('[')?.split_once(']')?.0.to_owned());
    if !lines.any(|(_, line)| title(line).is_some_and(|title| title == name)) {
        return Ok(None);
    }
    let mut found = Conninfo::default();
    for (number, line) in lines.take_while(|(_, line)| !line.starts_with('[')) {
        let mut entry = Conninfo::default();
        match line.split_once('=').map(|(keyword, value)| (keyword.trim_end(), value)) {
            _ if line.is_empty() || line.starts_with('#') => Ok(()),
            Some(("service", _)) => Err(bad_input!("a service cannot name another")),
            // Only in a password can a leading space be meant.
            Some((keyword @ "password", value)) if line.starts_with("password=") => entry.set(keyword, value),
            Some((keyword, value)) => entry.set(keyword, value.trim_start()),
            None => Err(bad_input!("this line has no =\nhint: write keyword=value")),
        }
        .with_context(|| format!("{}:{number}", path.display()))?;
        // As in libpq, the first line for a keyword wins.
        found = found.or(entry);
    }
    Ok(Some(found))
}

/// `wanted` is the host, port, database and user. With the password comes what to say if it fails.
pub fn password_from_file(conninfo: &Conninfo, wanted: [&str; 4]) -> Result<Option<(Password, String)>> {
    let Some(path) = conninfo.get("passfile").map(PathBuf::from).or_else(|| home_file(".pgpass")) else {
        return Ok(None);
    };
    // As in libpq, a file that is out of reach is one that is not there.
    match path.metadata() {
        Ok(found) if found.is_file() && found.permissions().mode() & 0o077 != 0 => {
            progress::note(&format!(
                "warning: {0} is ignored, since others may read it: chmod 600 {0}",
                path.display()
            ));
            Ok(None)
        }
        Ok(_) => Ok((1..).zip(read(&path)?.unwrap_or_default().lines()).find_map(|(number, line)| {
            let remark = if line.ends_with([' ', '\t']) { ", whose last space is part of it" } else { "" };
            Some((
                password_in(line, wanted)?,
                format!("the password is from {}:{number}{remark}", path.display()),
            ))
        })),
        Err(_) => Ok(None),
    }
}

fn password_in(line: &str, wanted: [&str; 4]) -> Option<Password> {
    let mut characters = line.chars();
    let mut field = || {
        let (is_wildcard, mut text) = (characters.as_str().starts_with("*:"), String::new());
        while let Some(character) = characters.next().filter(|character| *character != ':') {
            text.push(if character == '\\' { characters.next().unwrap_or('\\') } else { character });
        }
        (is_wildcard, text)
    };
    let matches = wanted.iter().all(|wanted| {
        let (is_wildcard, text) = field();
        is_wildcard || text == *wanted
    });
    Some(field().1).filter(|password| matches && !password.is_empty()).map(Password::new)
}

impl Conninfo {
    /// With what the service file, the environment and the defaults add.
    pub fn completed(&self) -> Result<Self> {
        let mut environment = Conninfo::default();
        for (keyword, variable) in KEYWORDS.iter().filter(|(_, variable)| !variable.is_empty()) {
            if let Ok(value) = std::env::var(variable) {
                environment.set(keyword, &value).map_err(|error| error.context(*variable))?;
            }
        }
        if environment.get("sslmode").is_none()
            && std::env::var("PGREQUIRESSL").is_ok_and(|it| it.starts_with('1'))
        {
            environment.set("sslmode", "require")?;
        }
        // pgbench takes a whole connection string there, and as a name it would show its password.
        if let Some(text) = environment.0.remove("dbname").filter(|_| self.get("dbname").is_none()) {
            environment = Conninfo::parse(&text).context("PGDATABASE")?.or(environment);
        }
        let service = self.get("service").or(environment.get("service")).map(service).transpose()?;
        let mut all = self.clone().or(service.unwrap_or_default()).or(environment);
        all.0.remove("service");
        let user = match all.get("user") {
            Some(user) => user.to_owned(),
            None => {
                nix::unistd::User::from_uid(nix::unistd::geteuid())?
                    .ok_or_else(|| {
                        bad_input!("this account has no name\nhint: name the role, or set PGUSER")
                    })?
                    .name
            }
        };
        if all.get("dbname").is_none() {
            all.set("dbname", &user)?;
        }
        all.set("user", &user)?;
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_line_has_wildcards_and_escapes() {
        let password = |line| {
            password_in(line, ["::1", "5432", "db", "me"]).map(|password| password.expose().to_owned())
        };
        assert_eq!(password(r"\:\:1:*:db:*:a\:b\\ #é").as_deref(), Some(r"a:b\ #é"));
        for other in [r"*:*:\*:*:x", "*:5433:*:*:x", "#*:*:*:*:x", "*:*:*:me", ""] {
            assert_eq!(password(other), None, "{other}");
        }
    }

    #[test]
    fn a_service_is_one_section_and_a_mistake_has_its_line() {
        let text = "[a]\nhost=x\n\n[b]\r\n# note\r\n host = y \r\npassword= #=\r\nhost=z\r\n[c]\nhunter";
        let found = section(text, "b", Path::new("f")).unwrap().unwrap();
        assert_eq!((found.get("host"), found.get("password")), (Some("y"), Some(" #=")));
        assert!(section(text, "d", Path::new("f")).unwrap().is_none());
        let message = format!("{:#}", section(text, "c", Path::new("f")).unwrap_err());
        assert!(message.starts_with("f:10: ") && !message.contains("hunter"), "{message}");
    }
}
