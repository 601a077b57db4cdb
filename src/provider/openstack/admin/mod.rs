//! What the commands do with an operator's own login. The daemon uses none of it.

pub mod bootstrap;
mod clouds_yaml;
pub mod operator;
pub mod os_cloud;
pub mod proposal;
