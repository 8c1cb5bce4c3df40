// Spends its time under a method and an inlined function.
mod geo {
    pub struct Grid(pub u64);

    #[inline(always)]
    fn relax(cell: &mut u64, rounds: u64) {
        let mut i = 1;
        while i <= rounds {
            let value = unsafe { std::ptr::read_volatile(cell) };
            *cell = value.wrapping_mul(3).wrapping_add(value / i) | 1 << 60;
            i += 1;
        }
    }

    impl Grid {
        #[inline(never)]
        pub fn sweep(&mut self, rounds: u64) {
            relax(&mut self.0, rounds);
        }
    }
}

extern "C" {
    fn clock() -> i64;
}

fn main() {
    let mut grid = geo::Grid(1);
    while unsafe { clock() } < 125_000 {
        grid.sweep(200_000);
    }
    std::process::exit((grid.0 == 0) as i32);
}
