//! The store on a simulated disk. The two `model` files run seeded histories; the rest are short
//! stories.

mod compaction;
mod damage;
mod directory;
mod keyed;
mod model;
mod model_compacted;
mod producers;
mod rig;
mod several;
mod transactions;
mod writing;
