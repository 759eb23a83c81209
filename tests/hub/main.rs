//! Black-box tests of the real binary, against `khabot-mock`.

mod support;

mod access;
mod bridge;
mod catalog;
mod commands;
mod daemon;
mod frames;
mod http;
mod login;
mod processes;
mod profiles;
mod relay;
mod remote;
mod rmcp_client;
mod secrets;
mod settings;
mod sharing;
mod tokens;
mod trust;
