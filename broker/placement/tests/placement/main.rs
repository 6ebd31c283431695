mod assigning;
mod properties;
mod stories;
mod world;
