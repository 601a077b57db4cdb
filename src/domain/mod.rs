//! The rules, as pure functions over checked types. No async, clock or I/O.

pub mod access;
pub mod binding;
pub mod capacity;
pub mod cluster;
pub mod content;
pub mod exclusion;
pub mod expression;
pub mod flavor;
pub mod gpu;
pub mod health;
pub mod identity;
pub mod image;
pub mod network;
pub mod placement;
pub mod proposal;
pub mod quota;
pub mod region;
pub mod review;
pub mod rule;
pub mod signature;
pub mod signing;
pub mod stock;
pub mod taint;
pub mod text;
pub mod units;
pub mod upkeep;
