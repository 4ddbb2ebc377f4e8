# Serves a graphql-perl schema that has no entities, with GraphQL::Subgraph.
package Subgraph;

use v5.36;

use File::Basename qw(dirname);
use lib dirname(__FILE__) . '/../../kits/perl/lib';

use Exporter          qw(import);
use GraphQL::Subgraph qw(read_sdl);

our @EXPORT_OK = qw(psgi_app read_sdl);

sub psgi_app ($schema, $root) {
    return GraphQL::Subgraph->new(schema => $schema, sdl => $schema->to_doc, root => $root)->to_app;
}

1;
