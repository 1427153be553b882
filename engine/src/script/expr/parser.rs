//! Parses an expression by precedence climbing.

use super::function::Function;
use super::node::{ChainLink, Node};
use super::operator::Operator;
use super::token::{ExprToken, TokenKind};
use crate::script::error::{Problem, quoted};
use crate::script::value::parse_double;
use crate::script::{Names, Value};
use anyhow::Result;

/// Loosest first. An operand takes in the operators that bind more tightly than its owner.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    Whole,
    Or,
    And,
    Not,
    Is,
    Comparison,
    Bitwise,
    Sum,
    Product,
    Sign,
}

/// What can follow an operand.
#[derive(Clone, Copy)]
enum Infix {
    Or,
    And,
    Is,
    IsNull,
    NotNull,
    Plain(Operator),
    /// pgbench reads `a > b` as `b < a`, which shows in the order of random draws.
    Swapped(Operator),
}

const INFIXES: [(&str, Precedence, Infix); 22] = [
    ("or", Precedence::Or, Infix::Or),
    ("and", Precedence::And, Infix::And),
    ("is", Precedence::Is, Infix::Is),
    ("isnull", Precedence::Is, Infix::IsNull),
    ("notnull", Precedence::Is, Infix::NotNull),
    ("=", Precedence::Comparison, Infix::Plain(Operator::Equal)),
    ("<>", Precedence::Comparison, Infix::Plain(Operator::Unequal)),
    ("!=", Precedence::Comparison, Infix::Plain(Operator::Unequal)),
    ("<", Precedence::Comparison, Infix::Plain(Operator::Less)),
    ("<=", Precedence::Comparison, Infix::Plain(Operator::AtMost)),
    (">", Precedence::Comparison, Infix::Swapped(Operator::Less)),
    (">=", Precedence::Comparison, Infix::Swapped(Operator::AtMost)),
    ("|", Precedence::Bitwise, Infix::Plain(Operator::BitOr)),
    ("#", Precedence::Bitwise, Infix::Plain(Operator::BitXor)),
    ("&", Precedence::Bitwise, Infix::Plain(Operator::BitAnd)),
    ("<<", Precedence::Bitwise, Infix::Plain(Operator::ShiftLeft)),
    (">>", Precedence::Bitwise, Infix::Plain(Operator::ShiftRight)),
    ("+", Precedence::Sum, Infix::Plain(Operator::Add)),
    ("-", Precedence::Sum, Infix::Plain(Operator::Subtract)),
    ("*", Precedence::Product, Infix::Plain(Operator::Multiply)),
    ("/", Precedence::Product, Infix::Plain(Operator::Divide)),
    ("%", Precedence::Product, Infix::Plain(Operator::Remainder)),
];

/// The keywords that cannot start an operand.
const INNER_KEYWORDS: [&str; 9] = ["or", "and", "is", "isnull", "notnull", "when", "then", "else", "end"];

pub(super) fn parse(text: &str, start: usize, names: &mut Names) -> Result<Node, Problem> {
    let mut parser = Parser { text, token: ExprToken::at(text, start), names, depth: 0 };
    let node = parser.expression(Precedence::Whole)?;
    match parser.token.kind {
        TokenKind::End => Ok(node),
        _ => Err(parser.expected("an operator or the end of the line")),
    }
}

struct Parser<'a> {
    text: &'a str,
    /// The next token, not yet consumed.
    token: ExprToken<'a>,
    names: &'a mut Names,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn advance(&mut self) -> ExprToken<'a> {
        let next = ExprToken::at(self.text, self.token.offset + self.token.text.len());
        std::mem::replace(&mut self.token, next)
    }

    fn accept(&mut self, text: &str) -> bool {
        let is_next = self.token.is(text);
        if is_next {
            self.advance();
        }
        is_next
    }

    fn require(&mut self, text: &str, description: &str) -> Result<(), Problem> {
        if self.accept(text) { Ok(()) } else { Err(self.expected(description)) }
    }

    fn expected(&self, description: &str) -> Problem {
        let found = match self.token.kind {
            TokenKind::End => "the end of the line".to_owned(),
            _ => quoted(self.token.text),
        };
        let problem = Problem::new(self.token.offset, format!("expected {description}, found {found}"));
        match self.token.text {
            "'" | "\"" => problem.hint("an expression has numbers and booleans, but no strings"),
            "=" => problem.hint("\\set takes no =, and the test for equality is a single ="),
            "^" => problem.hint("write pow(x, y) for a power, and # for exclusive or"),
            "\\" => problem.hint("a backslash continues the line only as its very last character"),
            _ => problem,
        }
    }

    fn expression(&mut self, owner: Precedence) -> Result<Node, Problem> {
        if self.depth > MAX_EXPRESSION_DEPTH {
            return Err(too_deep(self.token));
        }
        self.depth += 1;
        let mut node = self.operand()?;
        let mut has_compared = false;
        while let Some(&(_, precedence, infix)) =
            INFIXES.iter().find(|(text, precedence, _)| *precedence > owner && self.token.is(text))
        {
            if precedence == Precedence::Comparison && std::mem::replace(&mut has_compared, true) {
                return Err(chained_comparison(self.token));
            }
            self.advance();
            node = self.extend(node, infix, precedence)?;
        }
        self.depth -= 1;
        Ok(node)
    }

    fn extend(&mut self, left: Node, infix: Infix, precedence: Precedence) -> Result<Node, Problem> {
        Ok(match infix {
            Infix::Or => left.then(ChainLink::Or(self.expression(precedence)?)),
            Infix::And => left.then(ChainLink::And(self.expression(precedence)?)),
            Infix::Is => self.is_test(left)?,
            Infix::IsNull => left.then(ChainLink::Is(Value::Null)),
            Infix::NotNull => left.then(ChainLink::Is(Value::Null)).then(ChainLink::Not),
            Infix::Plain(operator) => left.then(ChainLink::Apply(operator, self.expression(precedence)?)),
            Infix::Swapped(operator) => self.expression(precedence)?.then(ChainLink::Apply(operator, left)),
        })
    }

    fn is_test(&mut self, left: Node) -> Result<Node, Problem> {
        let is_negated = self.accept("not");
        let value = self.named_constant().ok_or_else(|| self.expected("NULL, TRUE or FALSE"))?;
        let test = left.then(ChainLink::Is(value));
        Ok(if is_negated { test.then(ChainLink::Not) } else { test })
    }

    fn named_constant(&mut self) -> Option<Value> {
        [("null", Value::Null), ("true", Value::Bool(true)), ("false", Value::Bool(false))]
            .into_iter()
            .find_map(|(name, value)| self.accept(name).then_some(value))
    }

    fn operand(&mut self) -> Result<Node, Problem> {
        if let Some(value) = self.named_constant() {
            Ok(Node::Constant(value))
        } else if self.accept("(") {
            let inner = self.expression(Precedence::Whole)?;
            self.require(")", "an operator or )").map(|()| inner)
        } else if self.accept("+") {
            self.expression(Precedence::Sign)
        } else if self.accept("-") {
            self.negation()
        } else if self.accept("~") {
            self.applied_to(-1, Operator::BitXor, Precedence::Bitwise)
        } else if self.accept("not") {
            self.expression(Precedence::Not).map(|operand| operand.then(ChainLink::Not))
        } else if self.accept("case") {
            self.case()
        } else {
            match self.token.kind {
                TokenKind::Integer | TokenKind::Double => number(self.advance()),
                TokenKind::Variable => {
                    let name = &self.advance().text[1..];
                    Ok(Node::Variable(self.names.intern(name)))
                }
                TokenKind::Word if !INNER_KEYWORDS.iter().any(|word| self.token.is(word)) => self.call(),
                _ => Err(self.expected("a value")),
            }
        }
    }

    fn negation(&mut self) -> Result<Node, Problem> {
        // The smallest integer has no positive counterpart to subtract from zero.
        if self.accept("9223372036854775808") {
            return Ok(Node::Constant(Value::Int(i64::MIN)));
        }
        self.applied_to(0, Operator::Subtract, Precedence::Sign)
    }

    /// A prefix operator, as the binary one with a constant on its left.
    fn applied_to(&mut self, left: i64, operator: Operator, precedence: Precedence) -> Result<Node, Problem> {
        let right = self.expression(precedence)?;
        Ok(Node::Constant(Value::Int(left)).then(ChainLink::Apply(operator, right)))
    }

    fn case(&mut self) -> Result<Node, Problem> {
        self.require("when", "WHEN")?;
        let mut arms = Vec::new();
        loop {
            let condition = self.expression(Precedence::Whole)?;
            self.require("then", "THEN")?;
            arms.push((condition, self.expression(Precedence::Whole)?));
            if !self.accept("when") {
                break;
            }
        }
        let otherwise = if self.accept("else") {
            self.expression(Precedence::Whole)?
        } else {
            Node::Constant(Value::Null)
        };
        self.require("end", "END")?;
        Ok(Node::Case(arms, Box::new(otherwise)))
    }

    fn call(&mut self) -> Result<Node, Problem> {
        let name = self.advance();
        if !self.accept("(") {
            return Err(bare_word(name));
        }
        let function = Function::find(name)?;
        let mut arguments = Vec::new();
        while !self.accept(")") {
            if !arguments.is_empty() {
                self.require(",", "a comma or )")?;
            }
            arguments.push(self.expression(Precedence::Whole)?);
        }
        function.call_with(name, arguments)
    }
}

fn number(token: ExprToken) -> Result<Node, Problem> {
    let (value, type_name) = match token.kind {
        TokenKind::Integer => (token.text.parse().ok().map(Value::Int), "a 64-bit integer"),
        _ => (parse_double(token.text).map(Value::Double), "a double"),
    };
    value.map(Node::Constant).ok_or_else(|| {
        Problem::new(token.offset, format!("{} is out of range for {type_name}", quoted(token.text)))
    })
}

fn bare_word(word: ExprToken) -> Problem {
    Problem::new(word.offset, format!("unexpected word {}", quoted(word.text)))
        .hint("a variable needs a colon before it, and a function needs parentheses after it")
}

fn too_deep(token: ExprToken) -> Problem {
    Problem::new(
        token.offset,
        format!("the expression is nested more than {MAX_EXPRESSION_DEPTH} levels deep"),
    )
    .hint("split it over several \\set commands")
}

fn chained_comparison(token: ExprToken) -> Problem {
    Problem::new(token.offset, "comparisons cannot be chained").hint("join them with AND")
}

/// How deeply operands may nest. A run of operators or of `WHEN` arms can be of any length.
pub const MAX_EXPRESSION_DEPTH: usize = 200;

impl Function {
    /// Builds the call, checking the number of arguments and supplying an omitted seed.
    pub fn call_with(self, name: ExprToken, mut arguments: Vec<Node>) -> Result<Node, Problem> {
        let (fewest, most) = self.arity();
        let given = arguments.len();
        if !(fewest..=most).contains(&given) {
            let wanted = match (fewest, most) {
                (1, 1) => "1 argument".to_owned(),
                _ if fewest == most => format!("{most} arguments"),
                _ => format!("{fewest} to {most} arguments"),
            };
            return Err(Problem::new(name.offset, format!("{} takes {wanted}, not {given}", name.text)));
        }
        if matches!(self, Self::Fnv1a | Self::Murmur2 | Self::Permute) && given < most {
            arguments.push(Node::Variable(Names::DEFAULT_SEED));
        }
        Ok(Node::Call(self, arguments))
    }
}
