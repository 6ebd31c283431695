//! Changing the levels of Kafka's features.

use klamm_protocol::{Failure, ResponseError};

use super::Draft;
use crate::{FEATURES, FeatureUpdate, Record};

impl Draft {
    /// Makes every update, or none.
    pub fn update_features(
        &mut self,
        updates: &[FeatureUpdate],
        validate_only: bool,
    ) -> Result<(), Failure> {
        updates.iter().try_for_each(|update| self.check_feature(update))?;
        for FeatureUpdate { name, level, .. } in updates {
            if !validate_only && self.image.feature(name) != *level {
                self.write(Record::Feature { name: name.clone(), level: *level });
            }
        }
        Ok(())
    }

    fn check_feature(&self, update: &FeatureUpdate) -> Result<(), Failure> {
        let (FeatureUpdate { name, level, is_downgrade }, now) =
            (update, self.image.feature(&update.name));
        let problem = match FEATURES.iter().find(|(known, _)| known == name) {
            None => "there is no such feature; kafka-features.sh describe lists them".into(),
            Some((_, levels)) if !levels.contains(level) => {
                format!("Klamm serves levels {} to {}; choose one", levels.start(), levels.end())
            }
            Some(_) if *level < now && name == "kraft.version" => {
                "the voters are always stored in the cluster".into()
            }
            Some(_) if *level < now && !is_downgrade => {
                format!("it is at {now}; ask for a downgrade")
            }
            Some(_) if *level > now && *is_downgrade => {
                format!("it is at {now}; ask for an upgrade")
            }
            Some(_) => return Ok(()),
        };
        let message = format!("{name} cannot be set to {level}: {problem}");
        Err(Failure::new(ResponseError::InvalidUpdateVersion, message))
    }
}
