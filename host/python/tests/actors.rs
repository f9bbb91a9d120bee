// The tests add these to the project that `warpring new --python` writes.

#[data]
#[derive(Clone, Copy)]
pub enum Colour {
    Clear = 0,
    Red = 1,
    Blue = 4,
}

#[data]
#[derive(Clone, Copy)]
pub enum Shape {
    Point,
    Circle { radius: f32 },
    Box(u8, u64),
}

/// A field of every form.
#[data]
pub struct Everything {
    small: i8,
    wide: i128,
    flag: bool,
    colour: Colour,
    shape: Shape,
    maybe: Optional<u16>,
    matrix: [[f64; 2]; 2],
    list: FixedVec<u16, 3>,
    ring: FixedRing<u8, 3>,
    text: FixedString<6>,
    from: Deposit,
}

#[data]
pub struct Place {
    x: u8,
    y: u32,
}

#[data]
pub struct Paint(Colour);

/// Emits this many numbers.
#[data]
pub struct Count(u32);

#[data]
pub struct Panic;

/// Doubles the numbers, and replies with their sum.
#[data]
pub struct Double(Buffer<f32>);

#[data]
pub struct Pay(Addr<Account>, u64);

#[data]
pub struct Probe {
    paints: u32,
}

impl Handler<Everything> for Probe {
    type Reply = Everything;

    /// Changes a little, so that the reply shows that both sides read the same fields.
    fn handle(&mut self, mut all: Everything, _: &mut Context<'_>) -> Result<Everything, Fault> {
        (all.small, all.wide, all.flag) = (all.small + 1, all.wide * 2, !all.flag);
        all.matrix[0][1] += f64::from(all.list.iter().sum::<u16>()) + all.text.len() as f64;
        all.maybe = Option::from(all.maybe).map(|number: u16| number + 1).into();
        all.ring.push(9);
        if let Shape::Box(a, b) = all.shape {
            all.shape = Shape::Circle { radius: (u64::from(a) + b) as f32 };
        }
        Ok(all)
    }
}

impl Handler<Paint> for Probe {
    type Reply = u32;

    fn handle(&mut self, paint: Paint, _: &mut Context<'_>) -> Result<u32, Fault> {
        self.paints += paint.0 as u32;
        Ok(self.paints)
    }
}

impl Handler<Count> for Probe {
    type Reply = ();
    const SENDS: u32 = 8;

    fn handle(&mut self, count: Count, context: &mut Context<'_>) -> Result<(), Fault> {
        (0..count.0).try_for_each(|number| Ok(context.emit(number)?))
    }
}

impl Handler<Panic> for Probe {
    type Reply = ();

    fn handle(&mut self, _: Panic, _: &mut Context<'_>) -> Result<(), Fault> {
        panic!("as asked")
    }
}

impl Handler<Double> for Probe {
    type Reply = f32;

    fn handle(&mut self, double: Double, context: &mut Context<'_>) -> Result<f32, Fault> {
        context.team().write(double.0)?.for_each(|_, number| *number *= 2.0);
        Ok(context.team().read(double.0)?.iter().sum())
    }
}

impl Handler<Pay> for Probe {
    type Reply = ();

    fn handle(&mut self, pay: Pay, context: &mut Context<'_>) -> Result<(), Fault> {
        Ok(context.send(pay.0, Deposit(pay.1))?)
    }
}

actor!(Probe: Everything, Paint, Count, Panic, Double, Pay; emits u32);

/// Publishes a deposit.
#[data]
pub struct Announce(Topic<Deposit>, u64);

/// The reply is that entry of the table, times the factor.
#[data]
pub struct Look(u32);

#[data]
pub struct Prices {
    factor: u64,
    table: Buffer<u64>,
    earlier: Optional<Buffer<u64>>,
}

#[data]
pub struct Shop;

impl Handler<Look> for Shop {
    type Reply = u64;

    fn handle(&mut self, look: Look, context: &mut Context<'_>) -> Result<u64, Fault> {
        let prices = context.settings::<Prices>();
        Ok(prices.factor * context.team().read(prices.table)?[look.0 as usize])
    }
}

impl Handler<Announce> for Shop {
    type Reply = ();

    fn handle(&mut self, announce: Announce, context: &mut Context<'_>) -> Result<(), Fault> {
        Ok(context.publish(announce.0, Deposit(announce.1))?)
    }
}

actor!(Shop: Look, Announce; settings Prices);

/// An actor of the package `warpring`, which stands for an older program.
#[data]
pub struct Mixer {
    state: u64,
}

pub fn upgrade(old: Mixer) -> Account {
    Account { cents: old.state % 1000 }
}

/// It has padding.
#[data]
pub struct Sale {
    quantity: u8,
    prices: [f32; 2],
}

#[data]
pub struct Receipt {
    is_large: bool,
    cost: f64,
    last: Place,
}

/// Adds up what it has sold.
#[data]
pub struct Till {
    sales: u32,
    takings: f64,
}

impl Handler<Sale> for Till {
    type Reply = Receipt;

    fn handle(&mut self, sale: Sale, _: &mut Context<'_>) -> Result<Receipt, Fault> {
        if sale.quantity == 0 {
            return Err(Fault::new(1));
        }
        let cost = f64::from(sale.quantity) * f64::from(sale.prices[0] + sale.prices[1]);
        (self.sales, self.takings) = (self.sales + 1, self.takings + cost);
        Ok(Receipt { is_large: cost > 10.0, cost, last: Place { x: sale.quantity, y: self.sales } })
    }
}

actor!(Till: Sale);
