//! Telling who a bearer token belongs to, and which role that gives.

mod token_file;

pub use token_file::TokenFile;
