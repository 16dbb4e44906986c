//! Every test that drives the real binary, in one test binary so that it is linked once.

mod layers;
mod main_job;
mod support;
