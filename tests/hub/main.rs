//! Black-box tests of the real binary, against `khabot-mock`.

mod support;

mod access;
mod bridge;
mod catalog;
mod code;
mod commands;
mod daemon;
mod files;
mod frames;
mod http;
mod login;
mod meta_calls;
mod processes;
mod profiles;
mod relay;
mod remote;
mod rmcp_client;
mod sandbox;
mod script_forms;
mod script_runs;
mod search;
mod secrets;
mod settings;
mod sharing;
mod shell;
mod tokens;
mod trust;
mod web;
