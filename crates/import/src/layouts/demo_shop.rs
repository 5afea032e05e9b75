//! The built-in database: customers who order products for two years, and a forecast of who stops.
//! Each has a pace of their own. Late deliveries, which some products are prone to, drive them away.

use std::fmt::Write;
use std::fs;

use graphmill_base::{IoContext, Key, Purpose};
use graphmill_dataset::{DAY, Time, TimeScale};

use crate::Result;
use crate::builder::Builder;
use crate::tables::{self, Schema};

pub(crate) const NAME: &str = "demo-shop";

const CUSTOMERS: u64 = 900;
const PRODUCTS: u64 = 40;
const DAYS: f64 = 730.0;
/// 2024-01-01.
const START: Time = 19_723 * DAY;
const MINUTES_PER_DAY: f64 = 1440.0;
const CHANNELS: [&str; 3] = ["app", "store", "web"];
const DEPARTMENTS: [&str; 4] = ["books", "food", "garden", "toys"];

const SCHEMA: &str = r#"
valid-from = "2025-08-01"
test-from = "2025-10-01"

[[nodes]]
type = "customers"
file = "customers.csv"
time = "joined"

[[nodes]]
type = "products"
file = "products.csv"

[[nodes]]
type = "orders"
file = "orders.csv"
time = "placed"
foreign-keys = { customer = "customers", product = "products" }

[forecast]
type = "customers"
events = "orders"
target = "none"
horizon = "30d"
active-within = "90d"
"#;

/// From 0 to below 1.
fn share(key: Key) -> f64 {
    key.below(1 << 24) as f64 / f64::from(1 << 24)
}

/// To the minute.
fn date(day: f64) -> String {
    TimeScale::Calendar
        .show(START + (day * MINUTES_PER_DAY) as Time * (DAY / MINUTES_PER_DAY as Time))
}

fn price(product: u64) -> u64 {
    5 + product * 7 % 60
}

/// Writes the orders of one `customer`, from the `day` of joining until they leave.
fn write_orders(orders: &mut String, customer: u64, mut day: f64, key: Key) -> std::fmt::Result {
    let usual_gap = 4.0 + 30.0 * share(key.with_name("pace"));
    let mut annoyance = 0.0;
    for order in 0.. {
        let draw = |name: &str| key.with(order).with_name(name);
        day += usual_gap * (0.2 + 1.6 * share(draw("gap")));
        if day >= DAYS {
            break;
        }
        let product = draw("product").below(PRODUCTS);
        let is_late = share(draw("late")) < if product % 4 == 0 { 0.5 } else { 0.05 };
        let amount = price(product) * (1 + draw("pieces").below(3));
        writeln!(orders, "{customer},{product},{},{amount},{is_late}", date(day))?;
        annoyance = 0.5 * annoyance + f64::from(u8::from(is_late));
        if share(draw("leaves")) < 0.01 + 0.2 * annoyance {
            break;
        }
    }
    Ok(())
}

/// The name and the text of each file.
fn files() -> Result<[(&'static str, String); 4], std::fmt::Error> {
    let mut customers = String::from("id,joined,channel\n");
    let mut products = String::from("id,department,price\n");
    let mut orders = String::from("customer,product,placed,amount,late\n");
    for product in 0..PRODUCTS {
        writeln!(products, "{product},{},{}", DEPARTMENTS[product as usize % 4], price(product))?;
    }
    for customer in 0..CUSTOMERS {
        let key = Key::new(Purpose::Generate, 0).with_name(NAME).with(customer);
        let joined = (DAYS - 30.0) * share(key.with_name("joined"));
        let channel = CHANNELS[key.with_name("channel").below(3) as usize];
        writeln!(customers, "{customer},{},{channel}", date(joined))?;
        write_orders(&mut orders, customer, joined, key)?;
    }
    Ok([
        ("customers.csv", customers),
        ("products.csv", products),
        ("orders.csv", orders),
        (NAME, SCHEMA.into()),
    ])
}

pub(crate) fn generate(builder: &mut Builder<'_>) -> Result<()> {
    let scratch = builder.writer.scratch_folder();
    let folder = tempfile::tempdir_in(scratch).cannot("write to", scratch)?;
    for (name, text) in files().expect("a string takes all text") {
        fs::write(folder.path().join(name), text).cannot("write to", folder.path())?;
    }
    tables::read(&Schema::read(&folder.path().join(NAME))?, builder)?;
    // The user has no use for the place where the tables lay for a moment.
    let place = folder.path().join("").display().to_string();
    builder.notes.iter_mut().for_each(|note| *note = note.replace(&place, ""));
    Ok(())
}
