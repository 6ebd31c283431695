//! The store on a simulated disk. The `model` files run seeded histories; the rest are short
//! stories.

mod compaction;
mod damage;
mod directory;
mod keyed;
mod model;
mod model_compacted;
mod model_flipped;
mod model_moved;
mod producers;
mod recovery;
mod rig;
mod several;
mod transactions;
mod writing;
