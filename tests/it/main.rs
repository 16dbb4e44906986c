//! Every test that drives the real binary, in one test binary so that it is linked once.

mod admin;
mod admin_rows;
mod archive;
mod audience;
mod console;
mod console_page;
mod contract;
mod control;
mod disk;
mod doors;
mod fake_sendhq;
mod forwarding;
mod laptop;
mod layers;
mod limits;
mod mailbox;
mod main_job;
mod mcp;
mod real_e2a;
mod sendhq;
mod sendhq_wire;
mod storm;
mod support;
mod sync;
mod threading;
