//! Every test that drives the real binary, in one test binary so that it is linked once.

mod admin;
mod admin_rows;
mod contract;
mod fake_sendhq;
mod layers;
mod main_job;
mod real_e2a;
mod sendhq;
mod sendhq_wire;
mod support;
