//! Runs the program's commands that the manual shows, page by page.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::{Folder, Outcome, binary};

/// Commands that build, install or submit. `scripts/test-install` and `scripts/test-slurm` try those.
const OF_OTHER_TOOLS: [&str; 7] =
    ["cargo ", "scripts/", "OXSOLVE_REQUIRE_GPU=1 scripts/", "export ", "module ", "pip ", "sbatch "];

fn commands(page: &str) -> impl Iterator<Item = &str> {
    let blocks = page.split("```sh\n").skip(1).filter_map(|block| block.split("```").next());
    blocks.flat_map(str::lines).filter(|line| !OF_OTHER_TOOLS.iter().any(|tool| line.starts_with(tool)))
}

fn files_in(folder: &str) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file())
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let paths =
        files_in("docs").filter(|path| path.extension().is_some_and(|it| it == "md")).chain(["README.md".into()]);
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
}

#[test]
fn every_command_works() {
    let path = format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut count = 0;
    for (name, page) in pages() {
        let folder = Folder::new();
        std::fs::create_dir(folder.path("configs")).unwrap();
        files_in("configs").for_each(|job| _ = std::fs::copy(&job, folder.path(&job)).unwrap());
        for line in commands(&page).filter(|_| cfg!(feature = "cluster") || !page.contains("\nmpirun ")) {
            if line.contains("bcsstk18.mtx.gz") {
                let Some(matrix) = oxsolve_testkit::public_data("matrices/bcsstk18.mtx.gz") else { continue };
                std::fs::copy(matrix, folder.path("bcsstk18.mtx.gz")).unwrap();
            }
            let (launcher, mut shell) = (oxsolve_testkit::mpirun(1, ""), Command::new("sh"));
            shell.envs(launcher.get_envs().filter_map(|(key, value)| Some((key, value?))));
            shell.args(["-c", line]).current_dir(folder.path("")).env("PATH", &path).env("HOME", folder.path(""));
            let outcome = Outcome::of(&mut shell);
            // Whether one run is slower than another is up to the machine.
            let is_slower = outcome.exit == 1 && outcome.stderr.contains("error: regression");
            assert!(outcome.exit == 0 || is_slower, "{}: {line}: {outcome:#?}", name.display());
            count += 1;
        }
    }
    assert!(count >= 8);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for (name, page) in pages() {
        let prose: String = page.split("```").step_by(2).collect();
        for link in
            prose.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { name.clone() } else { name.parent().unwrap_or(Path::new("")).join(file) };
            let anchor = |title: &str| {
                title.trim().to_lowercase().replace(' ', "-").replace(|it: char| !it.is_alphanumeric() && it != '-', "")
            };
            let has_heading = || {
                std::fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line.trim_start_matches('#')) == heading)
            };
            assert!(target.exists() && (heading.is_empty() || has_heading()), "{}: {link}", name.display());
        }
    }
}
