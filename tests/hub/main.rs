//! Black-box tests of the real binary, against `khabot-mock`.

mod support;

mod access;
mod catalog;
mod commands;
mod daemon;
mod frames;
mod http;
mod processes;
mod relay;
mod remote;
mod rmcp_client;
mod settings;
mod sharing;
