//! From a description to its sides and their settings.

use super::forms::{SideTable, Values};
use super::write::name_apart;
use super::{Description, List, SideEntry, read};
use crate::bad_input;
use crate::experiment::{Files, Setting, Settings, Side, conf};
use anyhow::{Context, Result};

const MOST_SIDES: usize = 64;

impl Description {
    pub(super) fn sides(&self, files: &mut Files) -> Result<Vec<Side>> {
        let entries = List::items(&self.sides);
        if entries.len() > MOST_SIDES {
            return Err(bad_input!("a run takes at most {MOST_SIDES} sides"));
        }
        let mut sides = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            let path = if self.places.contains_key("sides.0") {
                format!("sides.{index}")
            } else {
                "sides".to_owned()
            };
            sides.push(match entry {
                SideEntry::LeftOut => continue,
                SideEntry::Line(line) => {
                    let mut side = self.at(&path, Side::parse(&line.0, files))?;
                    for (name, place) in
                        side.settings.values.keys().zip(self.places.get(&path).into_iter().cycle())
                    {
                        side.settings.places.entry(name.clone()).or_insert(place.clone());
                    }
                    side
                }
                SideEntry::Table(table) => self.side(&path, table, files)?,
                SideEntry::Argument(argument) => {
                    let folder = std::mem::take(&mut files.folder);
                    let side = Side::parse(argument, files);
                    files.folder = folder;
                    side.with_context(|| format!("side {}", index + 1))?
                }
            });
        }
        let layouts = self.method.as_ref().and_then(|method| method.layouts.as_ref());
        for side in &mut sides {
            side.compilation.layouts = layouts.map_or(0, |written| written.value.0);
            if let (Some(name), None) = (&self.background, &side.background) {
                self.at("background", side.set_option("--background", name, files))?;
            }
            if let Some(background) = &mut side.background {
                background.clients = self.background_clients.as_ref().map_or(1, |written| written.value.0);
                background.rate = self.background_rate.as_ref().map(|written| written.value.0);
            }
            for name in List::items(&self.extension) {
                self.at("extension", side.set_option("--extension", name, files))?;
            }
        }
        let is_unheeded = sides.iter().all(|side| side.background.is_none());
        if is_unheeded && (self.background_clients.is_some() || self.background_rate.is_some()) {
            return Err(bad_input!("--background-clients and --background-rate go with --background SCRIPT"));
        }
        name_apart(sides.iter_mut().map(|side| &mut side.name));
        match sides.is_empty() {
            true => Err(bad_input!(
                "the experiment has no sides\nhint: add a line such as sides = [\"17\", \"18\"]"
            )),
            false => Ok(sides),
        }
    }

    fn side(&self, path: &str, table: &SideTable, files: &mut Files) -> Result<Side> {
        let side = Side::new(&table.build.0, files).map_err(|error| match table.build.0.contains(' ') {
            true => {
                bad_input!("`build` takes the build alone\nhint: settings and options have keys of their own")
            }
            false => error,
        });
        let mut side = self.at(&format!("{path}.build"), side)?;
        self.add_settings(&format!("{path}."), &table.conf, &table.settings, files, &mut side.settings)?;
        let settings = table
            .settings
            .iter()
            .flatten()
            .filter(|(name, _)| !side.settings.ignored.contains(&name.to_ascii_lowercase()));
        let mut description = [vec![side.name.clone()], List::items(&table.conf).to_vec()].concat();
        description.extend(settings.map(|(name, written)| format!("{name}={}", written.value)));

        let protocol = table.protocol.as_ref().map(|written| written.value.to_string());
        let sampling = table.sampling.map(|is_on| if is_on { "on" } else { "off" }.to_owned());
        let options = [
            ("configure", &table.configure),
            ("cflags", &table.cflags),
            ("initdb", &table.initdb),
            ("protocol", &protocol),
            ("data-dir", &table.data_dir),
            ("tablespace", &table.tablespace),
            ("sampling", &sampling),
            ("background", &table.background),
            ("queries", &table.queries),
        ];
        let given = options.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
        let lists = [
            ("patch", &table.patch),
            ("extension", &table.extension),
            ("setup", &table.setup),
            ("file", &table.file),
        ];
        let listed =
            lists.into_iter().flat_map(|(key, list)| List::items(list).iter().map(move |name| (key, name)));
        for (key, value) in given.chain(listed) {
            self.at(&format!("{path}.{key}"), side.set_option(&format!("--{key}"), value, files))?;
            description.push(format!("--{key}={value}"));
        }
        side.name = table
            .name
            .clone()
            .filter(|name| !name.trim().is_empty())
            .unwrap_or_else(|| description.join(" "));
        Ok(side)
    }

    /// `owner` is the beginning of the two keys' paths.
    pub(super) fn add_settings(
        &self,
        owner: &str,
        conf: &Option<List<String>>,
        values: &Option<Values>,
        files: &Files,
        settings: &mut Settings,
    ) -> Result<()> {
        for name in List::items(conf) {
            self.at(&format!("{owner}conf"), conf::read(name, files, settings))?;
        }
        for (key, written) in values.iter().flatten() {
            let path = format!("{owner}settings.{key}");
            if let Some(home) = read::home_of(key).filter(|_| self.places.contains_key(&path)) {
                return self.at(
                    &path,
                    Err(bad_input!("{key} is no setting of the server\nhint: it belongs {home}")),
                );
            }
            let name = self.at(&path, Setting::name_from(key).map_err(|reason| bad_input!("{reason}")))?;
            let setting = Setting { name, value: written.value.clone() };
            match self.places.get(&path) {
                Some(place) => settings.set_at(setting, place.clone())?,
                None => settings.set(setting)?,
            };
        }
        Ok(())
    }
}
