//! The files that each role's pods get, from its ConfigMap.

use std::collections::BTreeMap;

use super::{Pool, Role, given, object_name};

/// The user and the group of every process. `passwd` has the same number.
pub const USER_ID: u32 = 1000;
/// These paths are also in `run.sh` and `common.conf`.
pub const FOLDER: &str = "/etc/pool";
pub const SECRET_FOLDER: &str = "/etc/pool-secret";
pub const RUN_FOLDER: &str = "/run/pool";
pub const HOME: &str = "/home/pool";
pub const PORT: u16 = 9618;

/// It replaces the image's, which may have no entry for the user. HTCondor needs its name.
const PASSWD: &str = "root:x:0:0:root:/root:/bin/bash\n\
    nobody:x:65534:65534:nobody:/:/bin/false\n\
    pool:x:1000:1000:pool:/home/pool:/bin/bash\n";

impl Pool {
    /// The issuer of its tokens, and the domain of its users.
    pub(super) fn domain(&self) -> String {
        format!("{}.pool", self.name)
    }

    /// A user's script is a file of its own, so none of its text is ever part of ours.
    pub(super) fn files(&self, role: Role) -> BTreeMap<&'static str, String> {
        let (manager, domain) = (object_name(&self.name, Role::Manager), self.domain());
        let of_role = match role {
            Role::Manager => include_str!("manager.conf"),
            Role::Submit => include_str!("submit.conf"),
            Role::Execute => include_str!("execute.conf"),
        };
        let common = include_str!("common.conf");
        let config =
            format!("CONDOR_HOST = {manager}\nTRUST_DOMAIN = {domain}\n{common}\n{of_role}");
        let ours =
            [("condor_config", &*config), ("run", include_str!("run.sh")), ("passwd", PASSWD)];
        let node = self.node(role);
        let scripts = [("init", &node.commands.init), ("command", &node.command)];
        let scripts = scripts.into_iter().filter_map(|(name, script)| Some((name, given(script)?)));
        ours.into_iter().chain(scripts).map(|(name, text)| (name, text.to_owned())).collect()
    }
}
