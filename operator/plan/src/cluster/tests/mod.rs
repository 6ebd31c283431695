mod disks;
mod founding;
mod rolls;
mod world;
