//! The grid's tables, in one block of device memory: the directory of all kernels, and then the
//! workers and the gateways of those that are awake. Only what has changed is uploaded.

use warpring_core::raw::{Directory, GatewayMap, Grid, Route, WorkerMap};
use zerocopy::IntoBytes;

use super::jobs::Jobs;
use super::routes;
use super::session::{Block, Session};
use crate::port::Region;

/// The most bytes that the tables need for each worker. A kernel has no more gateways than workers, and the
/// directory has fewer than four places for each kernel.
const BYTES_PER_WORKER: usize =
    size_of::<WorkerMap>() + size_of::<GatewayMap>() + 4 * size_of::<Route>();

#[derive(Default)]
pub(super) struct Tables {
    block: Option<Block>,
    /// The host's copy of the directory, a hash table of routes. It is empty if the directory has to be written again.
    routes: Vec<Route>,
    /// The places of the copy that have yet to be uploaded.
    changed: Vec<usize>,
    /// The `Jobs::version` whose workers and gateways were uploaded, and how many those are.
    uploaded: Option<(u64, [usize; 2])>,
}

impl Tables {
    /// Makes room for this many workers in all, so that attaching their kernels cannot fail.
    pub fn reserve(&mut self, session: &Session, workers: usize) -> Result<(), String> {
        let needed = workers * BYTES_PER_WORKER;
        if self.block.as_ref().is_none_or(|block| block.size() < needed) {
            let larger = session.allocate_device(2 * needed)?;
            self.free(session);
            self.block = Some(larger);
        }
        Ok(())
    }

    pub fn free(&mut self, session: &Session) {
        self.block.take().into_iter().for_each(|block| session.free(block));
        self.invalidate();
    }

    /// Has all tables written again before the next launch.
    pub fn invalidate(&mut self) {
        *self = Self { block: self.block.take(), ..Self::default() };
    }

    /// Adds a kernel's route. `kernels` is how many kernels there are, counting this one.
    pub fn insert(&mut self, route: Route, kernels: usize) {
        if Directory::places(kernels) > self.routes.len() {
            return self.invalidate();
        }
        self.changed.push(Directory::probe(&self.routes, route.kernel));
        Directory::insert(&mut self.routes, route);
        self.limit_changes();
    }

    pub fn remove(&mut self, kernel: u32) {
        if self.routes.is_empty() {
            return;
        }
        // Removing a route may move those that follow it, up to the next empty place.
        let (first, length) = (Directory::probe(&self.routes, kernel), self.routes.len());
        let places = (first..first + length).map(|place| place % length);
        self.changed.extend(places.take_while(|&place| self.routes[place].kernel != 0));
        Directory::remove(&mut self.routes, kernel);
        self.limit_changes();
    }

    /// Falls back to uploading all tables once many places have changed, since one large copy is then cheaper.
    fn limit_changes(&mut self) {
        if self.changed.len() > 4 + self.routes.len() / 64 {
            self.invalidate();
        }
    }

    /// Brings the tables up to date, and enters them in the grid's argument.
    pub fn upload(
        &mut self,
        session: &Session,
        jobs: &Jobs,
        grid: &mut Grid,
    ) -> Result<(), String> {
        let Some(block) = &self.block else {
            // An empty table still needs an address.
            (grid.workers, grid.gateways, grid.routes, grid.route_count) =
                (grid.state, grid.state, grid.state, 1);
            return Ok(());
        };
        if self.routes.is_empty() {
            self.routes = routes(Vec::from_iter(jobs.all()).into_iter());
            session.upload(block, 0, self.routes.as_bytes())?;
        }
        for place in self.changed.drain(..) {
            session.upload(block, place * size_of::<Route>(), self.routes[place].as_bytes())?;
        }
        let start = self.routes.as_bytes().len();
        let [workers, gateways] = match self.uploaded {
            Some((version, lengths)) if version == jobs.version() => lengths,
            _ => {
                let maps: Vec<WorkerMap> =
                    jobs.awake().flat_map(|job| &job.maps).copied().collect();
                let gateways: Vec<_> =
                    jobs.awake().flat_map(|job| job.ports.spec.plan.gateways(job.bases)).collect();
                session.upload(block, start, &[maps.as_bytes(), gateways.as_bytes()].concat())?;
                self.uploaded.insert((jobs.version(), [maps.len(), gateways.len()])).1
            }
        };
        (grid.worker_count, grid.gateway_count, grid.route_count) =
            (workers as u64, gateways as u64, self.routes.len() as u64);
        grid.routes = block.executor_address();
        grid.workers = grid.routes + start as u64;
        grid.gateways = grid.workers + (workers * size_of::<WorkerMap>()) as u64;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use warpring_core::raw::Route;
    use zerocopy::FromZeros;

    use super::Tables;

    /// A directory that is half full has collisions, so removals move other routes.
    #[test]
    fn every_place_that_changes_is_listed() {
        let mut tables = Tables { routes: vec![Route::new_zeroed(); 4096], ..Tables::default() };
        let (mut device, mut most) = (vec![0; 4096], 0);
        let number = |turn: u32| turn * turn + 1;
        for turn in 0..3000 {
            let mut route = Route::new_zeroed();
            route.kernel = number(turn);
            tables.insert(route, 2048);
            if turn >= 2000 {
                tables.remove(number(turn - 2000));
            }
            most = most.max(tables.changed.len());
            tables.changed.drain(..).for_each(|place| device[place] = tables.routes[place].kernel);
            assert!(tables.routes.iter().map(|route| &route.kernel).eq(&device));
        }
        assert!(most > 2, "no route had another behind it");
    }
}
