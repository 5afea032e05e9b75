//! Python's pickle format, read as data. A name to import and a call of it are only recorded, so
//! nothing in a file is ever run. The opcodes are those of Python's `pickletools`.

use std::collections::HashMap;
use std::io::{BufRead, Read};

pub(super) const MAX_BYTES: u64 = 256 << 20;
const MAX_OBJECTS: usize = 1 << 20;
const MAX_NESTING: usize = 64;
const MAX_NAME_BYTES: u64 = 1024;

/// A place in [`Pickle::values`]. Containers may share and contain each other, and with places in
/// place of pointers nothing here recurses.
type Place = usize;

enum Value {
    None,
    /// A float or an integer beyond 64 bits: nothing that a layout asks for.
    Other,
    Integer(i64),
    Text(String),
    Bytes(Vec<u8>),
    /// A list or a tuple.
    Items(Vec<Place>),
    /// Keys and values in turn.
    Dict(Vec<Place>),
    /// `module.name`.
    Global(String),
    PersistentId(Place),
    Call {
        callee: Place,
        arguments: Place,
        state: Option<Place>,
        entries: Vec<Place>,
    },
}

pub(crate) struct Pickle {
    values: Vec<Value>,
    root: Place,
}

struct Machine<R> {
    input: R,
    most_bytes: u64,
    values: Vec<Value>,
    stack: Vec<Place>,
    marks: Vec<usize>,
    memo: HashMap<u64, Place>,
    /// References made so far, of which an object may have any number.
    pushes: usize,
}

type Outcome<T = ()> = Result<T, String>;

fn malformed() -> String {
    "the pickle in it is damaged or cut short".into()
}

pub(super) fn too_large(most_bytes: u64) -> String {
    let whose = if most_bytes != MAX_BYTES { ", which a larger --memory raises" } else { "" };
    format!("the pickle in it is over the limit of {} MiB{whose}", most_bytes >> 20)
}

impl Pickle {
    /// Reads one pickle of up to `most_bytes`, and leaves `input` just after it.
    pub fn read(input: impl BufRead, most_bytes: u64) -> Outcome<Self> {
        let (values, stack, marks, memo) = Default::default();
        let input = input.take(most_bytes);
        let mut machine = Machine { input, most_bytes, values, stack, marks, memo, pushes: 0 };
        match machine.run() {
            Ok(root) => Ok(Self { root, values: machine.values }),
            Err(_) if machine.input.limit() == 0 => Err(too_large(most_bytes)),
            Err(problem) => Err(problem),
        }
    }

    pub fn root(&self) -> Object<'_> {
        Object { pickle: self, place: self.root }
    }

    /// Every object in it, however deep.
    pub fn objects(&self) -> impl Iterator<Item = Object<'_>> {
        (0..self.values.len()).map(|place| Object { pickle: self, place })
    }
}

impl<R: BufRead> Machine<R> {
    /// Follows the opcodes up to the last one, and returns the object that they made.
    fn run(&mut self) -> Outcome<Place> {
        loop {
            match self.integer(1)? as u8 {
                b'.' => return self.pop(),
                opcode => self.step(opcode)?,
            }
        }
    }

    fn bytes(&mut self, count: u64) -> Outcome<Vec<u8>> {
        if count > self.most_bytes {
            return Err(too_large(self.most_bytes));
        }
        let mut bytes = Vec::new();
        let read = self.input.by_ref().take(count).read_to_end(&mut bytes);
        (read.ok() == Some(count as usize)).then_some(bytes).ok_or_else(malformed)
    }

    fn integer(&mut self, size: usize) -> Outcome<u64> {
        let mut bytes = [0; 8];
        self.input.read_exact(&mut bytes[..size]).map_err(|_| malformed())?;
        Ok(u64::from_le_bytes(bytes))
    }

    fn counted(&mut self, size: usize) -> Outcome<Vec<u8>> {
        let count = self.integer(size)?;
        self.bytes(count)
    }

    fn text(&mut self, size: usize) -> Outcome<Value> {
        String::from_utf8(self.counted(size)?).map(Value::Text).map_err(|_| malformed())
    }

    fn line(&mut self) -> Outcome<String> {
        let mut line = String::new();
        self.input.by_ref().take(MAX_NAME_BYTES).read_line(&mut line).map_err(|_| malformed())?;
        line.strip_suffix('\n').map(Into::into).ok_or_else(malformed)
    }

    fn pop(&mut self) -> Outcome<Place> {
        self.stack.pop().ok_or_else(malformed)
    }

    fn pop_many(&mut self, count: usize) -> Outcome<Vec<Place>> {
        let first = self.stack.len().checked_sub(count).ok_or_else(malformed)?;
        Ok(self.stack.split_off(first))
    }

    fn pop_to_mark(&mut self) -> Outcome<Vec<Place>> {
        let mark = self.marks.pop().ok_or_else(malformed)?;
        self.pop_many(self.stack.len().checked_sub(mark).ok_or_else(malformed)?)
    }

    fn push(&mut self, place: Place) -> Outcome {
        self.pushes += 1;
        if self.pushes > MAX_OBJECTS || self.memo.len() > MAX_OBJECTS {
            return Err(format!("the pickle in it is over the limit of {MAX_OBJECTS} objects"));
        }
        self.stack.push(place);
        Ok(())
    }

    fn top(&mut self) -> Outcome<&mut Value> {
        Ok(&mut self.values[*self.stack.last().ok_or_else(malformed)?])
    }

    fn extend_top(&mut self, more: Vec<Place>) -> Outcome {
        match self.top()? {
            Value::Items(all) | Value::Dict(all) | Value::Call { entries: all, .. } => {
                all.extend(more)
            }
            _ => return Err(malformed()),
        }
        Ok(())
    }

    fn remember(&mut self, key: u64) -> Outcome {
        let top = self.pop()?;
        self.memo.insert(key, top);
        self.push(top)
    }

    fn step(&mut self, opcode: u8) -> Outcome {
        match opcode {
            // The protocol and the frames say nothing that is needed.
            0x80 => self.integer(1).map(drop),
            0x95 => self.integer(8).map(drop),
            b'(' if self.marks.len() == MAX_NESTING => {
                Err(format!("the pickle in it is nested over the limit of {MAX_NESTING} levels"))
            }
            b'(' => {
                self.marks.push(self.stack.len());
                Ok(())
            }
            b'q' => self.integer(1).and_then(|key| self.remember(key)),
            b'r' => self.integer(4).and_then(|key| self.remember(key)),
            0x94 => self.remember(self.memo.len() as u64),
            b'h' | b'j' => {
                let key = self.integer(if opcode == b'h' { 1 } else { 4 })?;
                self.push(*self.memo.get(&key).ok_or_else(malformed)?)
            }
            b'a' => self.pop_many(1).and_then(|item| self.extend_top(item)),
            b's' => self.pop_many(2).and_then(|entry| self.extend_top(entry)),
            b'e' | b'u' | 0x90 => self.pop_to_mark().and_then(|items| self.extend_top(items)),
            b'b' => {
                let given = self.pop()?;
                let Value::Call { state, .. } = self.top()? else { return Err(malformed()) };
                *state = Some(given);
                Ok(())
            }
            _ => {
                let value = self.value(opcode)?;
                self.values.push(value);
                self.push(self.values.len() - 1)
            }
        }
    }

    fn value(&mut self, opcode: u8) -> Outcome<Value> {
        Ok(match opcode {
            b'N' => Value::None,
            b'G' => self.integer(8).map(|_| Value::Other)?,
            0x88 => Value::Integer(1),
            0x89 => Value::Integer(0),
            b'K' => Value::Integer(self.integer(1)? as i64),
            b'M' => Value::Integer(self.integer(2)? as i64),
            b'J' => Value::Integer((self.integer(4)? as i32).into()),
            0x8a => match &self.counted(1)?[..] {
                bytes if bytes.len() > 8 => Value::Other,
                bytes => {
                    let sign = -i64::from(bytes.last().is_some_and(|&byte| byte >= 0x80));
                    Value::Integer(bytes.iter().rfold(sign, |sum, &it| sum << 8 | i64::from(it)))
                }
            },
            0x8c => self.text(1)?,
            b'X' => self.text(4)?,
            b'C' | b'U' => Value::Bytes(self.counted(1)?),
            b'B' | b'T' => Value::Bytes(self.counted(4)?),
            0x8e | 0x96 => Value::Bytes(self.counted(8)?),
            b')' | b']' | 0x8f => Value::Items(Vec::new()),
            0x85..=0x87 => Value::Items(self.pop_many(usize::from(opcode - 0x84))?),
            b't' | 0x91 => Value::Items(self.pop_to_mark()?),
            b'}' => Value::Dict(Vec::new()),
            b'c' => Value::Global(format!("{}.{}", self.line()?, self.line()?)),
            0x93 => match [self.pop()?, self.pop()?].map(|place| &self.values[place]) {
                [Value::Text(name), Value::Text(module)]
                    if (name.len() + module.len()) as u64 <= MAX_NAME_BYTES =>
                {
                    Value::Global(format!("{module}.{name}"))
                }
                _ => return Err(malformed()),
            },
            b'Q' => Value::PersistentId(self.pop()?),
            b'R' | 0x81 => {
                let (arguments, callee) = (self.pop()?, self.pop()?);
                Value::Call { callee, arguments, state: None, entries: Vec::new() }
            }
            _ => {
                return Err(format!(
                    "the pickle in it has the opcode {opcode:#04x}, which is not read"
                ));
            }
        })
    }
}

/// One object of a [`Pickle`]. Each method gives `None`, or nothing, for one of another kind.
#[derive(Clone, Copy)]
pub(crate) struct Object<'a> {
    pickle: &'a Pickle,
    place: Place,
}

impl<'a> Object<'a> {
    fn value(self) -> &'a Value {
        &self.pickle.values[self.place]
    }

    fn at(self, place: Place) -> Self {
        Self { place, ..self }
    }

    /// Whether it is Python's `None`.
    pub fn is_none(self) -> bool {
        matches!(self.value(), Value::None)
    }

    /// Whether it is a list, a tuple or a set.
    pub fn is_list(self) -> bool {
        matches!(self.value(), Value::Items(_))
    }

    pub fn is_dict(self) -> bool {
        matches!(self.value(), Value::Dict(_)) || self.entries().next().is_some()
    }

    pub fn integer(self) -> Option<i64> {
        if let Value::Integer(integer) = self.value() { Some(*integer) } else { None }
    }

    /// A string, or the bytes that Python 2 kept one in.
    pub fn text(self) -> Option<&'a str> {
        match self.value() {
            Value::Text(text) => Some(text),
            Value::Bytes(bytes) => str::from_utf8(bytes).ok(),
            _ => None,
        }
    }

    /// Before protocol 3, bytes are a call that encodes a text of one letter per byte.
    pub fn bytes(self) -> Option<Vec<u8>> {
        match (self.value(), self.call()) {
            (Value::Bytes(bytes), _) => Some(bytes.clone()),
            (_, Some(("_codecs.encode", arguments))) => {
                arguments.item(0)?.text()?.chars().map(|it| u8::try_from(it).ok()).collect()
            }
            (_, Some(("__builtin__.bytes" | "builtins.bytes", _))) => Some(Vec::new()),
            _ => None,
        }
    }

    pub fn items(self) -> impl ExactSizeIterator<Item = Self> {
        let places = if let Value::Items(places) = self.value() { &places[..] } else { &[] };
        places.iter().map(move |&place| self.at(place))
    }

    pub fn item(self, number: usize) -> Option<Self> {
        self.items().nth(number)
    }

    /// The keys and values of a dict, or of an object that is filled like one.
    pub fn entries(self) -> impl Iterator<Item = (Self, Self)> {
        let places = match self.value() {
            Value::Dict(places) | Value::Call { entries: places, .. } => &places[..],
            _ => &[],
        };
        places.chunks_exact(2).map(move |pair| (self.at(pair[0]), self.at(pair[1])))
    }

    pub fn get(self, key: &str) -> Option<Self> {
        self.entries().find(|(it, _)| it.text() == Some(key)).map(|(_, value)| value)
    }

    pub fn global(self) -> Option<&'a str> {
        if let Value::Global(name) = self.value() { Some(name) } else { None }
    }

    pub fn persistent_id(self) -> Option<Self> {
        if let Value::PersistentId(place) = self.value() { Some(self.at(*place)) } else { None }
    }

    /// The name that Python would have called, and its arguments.
    pub fn call(self) -> Option<(&'a str, Self)> {
        let Value::Call { callee, arguments, .. } = *self.value() else { return None };
        Some((self.at(callee).global()?, self.at(arguments)))
    }

    /// The attribute `name` of an instance of a class.
    pub fn attribute(self, name: &str) -> Option<Self> {
        self.state()?.get(name)
    }

    /// What Python would have given to the result of that call.
    pub fn state(self) -> Option<Self> {
        let Value::Call { state, .. } = *self.value() else { return None };
        state.map(|place| self.at(place))
    }
}
