// What the shaders that choose, sort and mix experts share.
PARAMETERS(Routing);

layout(constant_id = 1) const int kExperts = 1;
layout(constant_id = 2) const int kUsed = 1;

ARRAY(Choices, ExpertChoice, 4);
ARRAY(TokenTiles, TokenTile, 4);
