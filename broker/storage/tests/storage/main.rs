//! The store on a simulated disk. `model.rs` runs seeded histories; the rest are short stories.

mod damage;
mod directory;
mod model;
mod producers;
mod rig;
mod writing;
