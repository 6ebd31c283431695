//! Sizes as Kubernetes writes them.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

/// Kubernetes respells quantities: 1.5Gi comes back as 1536Mi, and 1.1Gi in thousandths of a byte.
pub fn bytes(Quantity(text): &Quantity) -> Option<u64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let power = |letters: &str, unit: &str| Some(letters.find(unit)? as i32 + 1);
    let factor = match &text[number.len()..] {
        "" => 1.0,
        "m" => 0.001,
        unit => match unit.strip_suffix('i') {
            Some(unit) => 1024_f64.powi(power("KMGTPE", unit)?),
            None => 1000_f64.powi(power("kMGTPE", unit)?),
        },
    };
    Some((number.parse::<f64>().ok()? * factor).round() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_size_reads_the_same() {
        let read = |text: &str| bytes(&Quantity(text.into())).unwrap();
        for (one, other) in [
            ("1.5Gi", "1536Mi"),
            ("1.1Gi", "1181116006400m"),
            ("1Ki", "1024"),
            ("2G", "2e9"),
            ("1M", "1000k"),
        ] {
            assert_eq!(read(one), read(other), "{one}");
        }
    }
}
